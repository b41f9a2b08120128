const fs = require("fs");

exports.cpuMs = function cpuMs() {
    const { user, system } = process.cpuUsage();
    return (user + system) / 1000;
};

// Makes the file, and waits until it is removed.
exports.gate = function gate(file) {
    fs.writeFileSync(file, "");
    while (fs.existsSync(file)) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 50);
};
