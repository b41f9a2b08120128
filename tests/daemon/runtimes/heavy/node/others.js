// Usage: node --allow-natives-syntax others.js GATE
// Runs a regular expression, WebAssembly, and calls out of a function that Maglev has inlined.
const { cpuMs, gate } = require("./gate.js");

function repeat(work) {
    for (const end = cpuMs() + 250; cpuMs() < end; ) for (let i = 0; i < 20; i++) work(i);
}

const text = "ab".repeat(500);
repeat(function matching() {
    return /(a|b)*c/.test(text);
});

// (func (param i32) (loop (br_if 0 (local.tee 0 (i32.sub (local.get 0) (i32.const 1))))))
const bytes = "0061736d0100000001050160017f000302010007080104737069" + "6e00000a10010e000340200041016b22000d000b0b";
const { spin } = new WebAssembly.Instance(new WebAssembly.Module(Buffer.from(bytes, "hex"))).exports;
repeat(function spinning() {
    spin(100000);
});

function callee(x) {
    for (let i = 0; i < 2000; i++) x = (x * 7 + i) % 1001;
    return x;
}
function inlined(x) {
    return callee(x) + 1; // calls callee
}
function caller(x) {
    return inlined(x) + 1; // calls inlined
}
%NeverOptimizeFunction(callee);
%PrepareFunctionForOptimization(inlined);
%PrepareFunctionForOptimization(caller);
caller(1);
if (process.config.variables.v8_enable_maglev) %OptimizeMaglevOnNextCall(caller);
repeat(caller);
gate(process.argv[2]);
