// Holds objects among garbage, prints its own figures, and ends with its input.
const fs = require("fs");
const kept = [];
let garbage = [];

for (let i = 0; i < 700000; i++) {
	kept.push({ number: i, name: "x" + i });
	garbage[i % 1000] = [i, i, i];
}
gc();
for (let i = 0; i < 60000; i++)
	garbage[i % 1000] = [i, i, i];
// The collector's threads finish while it sleeps.
Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 200);
fs.writeSync(1, JSON.stringify(process.memoryUsage()) + "\n");
if (process.argv[2] === "grow")
	setInterval(() => kept.push(new Array(10000).fill(1)), 10);
else
	fs.readSync(0, Buffer.alloc(1));
