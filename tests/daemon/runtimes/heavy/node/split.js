// Usage: node split.js MILLISECONDS GATE
// Spends three quarters of its time under Cart.total, and one under größe.
const { cpuMs, gate } = require("./gate.js");

function mix(x) {
    return (Math.imul(x ^ (x >>> 7), 0x5bd1e995) + 1) ^ (x << 3) ^ (x >>> 11); // in mix
}

function Cart() {}
Cart.prototype.total = function (x) {
    for (let i = 0; i < 30000; i++) x = mix(x); // in total
    return x;
};

class Crate {
    größe(x) {
        for (let i = 0; i < 10000; i++) x = mix(x); // in größe
        return x;
    }
}

const steps = [];
steps.push((x) => new Cart().total(x)); // first step
steps.push((x) => new Crate().größe(x)); // second step

function work(ms) {
    let x = 1;
    for (const end = cpuMs() + ms; cpuMs() < end; ) {
        for (let i = 0; i < 20; i++) x = steps[i % 2](x); // in work
    }
    return x;
}

work(Number(process.argv[2]));
gate(process.argv[3]);
