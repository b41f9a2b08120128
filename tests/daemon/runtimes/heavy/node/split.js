// Usage: node split.js MILLISECONDS GATE
// Spends three quarters of its time under Cart.total, and one under größe.
const { cpuMs, gate } = require("./gate.js");

function mix(x) {
    return (Math.imul(x ^ (x >>> 7), 0x5bd1e995) + 1) ^ (x << 3) ^ (x >>> 11); // in mix
}

// The rounds vary in length, or they could keep step with the samples.
let turns = 10000;

function Cart() {}
Cart.prototype.total = function (x) {
    for (let i = 0, n = 3 * turns; i < n; i++) x = mix(x); // in total
    return x;
};

class Crate {
    größe(x) {
        for (let i = 0, n = turns; i < n; i++) x = mix(x); // in größe
        return x;
    }
}

const steps = [];
steps.push((x) => new Cart().total(x)); // first step
steps.push((x) => new Crate().größe(x)); // second step

function work(ms) {
    let x = 1;
    for (const end = cpuMs() + ms; cpuMs() < end; ) {
        turns = (5000 + Math.random() * 10000) | 0;
        for (let i = 0; i < 20; i++) x = steps[i % 2](x); // in work
    }
    return x;
}

work(Number(process.argv[2]));
gate(process.argv[3]);
