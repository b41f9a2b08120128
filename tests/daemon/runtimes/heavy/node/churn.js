// Usage: node --expose-gc churn.js MILLISECONDS GATE
// Makes functions of one shape, runs them until they are compiled, and drops them. Collections then
// give their addresses to the next. A function whose name ends in a digit is only ever called under
// the runner with that digit. The last 300 ms have no forced collection, so some names are certain.
const { cpuMs, gate } = require("./gate.js");

const runners = [0, 1, 2, 3, 4].map((n) => new Function(`return function run${n}(f) { return f() + 1; }`)());

function make(n) {
    return new Function(`
        function leaf${n}(x) { return [x, x + 1].map(function each${n}(y) { return y * 3; })[1]; }
        return function outer${n}() {
            let sum = 0;
            for (let i = 0; i < 2000; i++) {
                const closure${n} = () => leaf${n}(i) + sum;
                sum = closure${n}() & 0xffff;
            }
            return sum;
        }; // ${Math.random()}`)();
}

for (let round = 0, end = cpuMs() + Number(process.argv[2]); cpuMs() < end; round++) {
    const n = Math.floor(Math.random() * runners.length);
    const outer = make(n);
    for (let i = 0, calls = 1 + Math.random() * 150; i < calls; i++) runners[n](outer);
    if (round % 20 === 0 && cpuMs() < end - 300) gc();
}
gate(process.argv[3]);
