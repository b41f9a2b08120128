// Prints its pid, and burns the given milliseconds of CPU time in two functions.
"use strict";

function innerLoop(seed) {
    let value = seed;
    for (let turn = 0; turn < 200000; turn++) {
        value = (value * 31 + turn) | 0;
    }
    return value;
}

function outerLoop(milliseconds) {
    let value = 1;
    while (process.cpuUsage().user < milliseconds * 1000) {
        value = innerLoop(value);
    }
    return value;
}

console.log(String(process.pid));
outerLoop(Number(process.argv[2]));
