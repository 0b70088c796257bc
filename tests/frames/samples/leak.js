// Keeps buffers, which lie outside V8's heap.
const kept = [];

function keepBuffer() {
  kept.push(Buffer.allocUnsafeSlow(20000));
}

function handleRequest() {
  keepBuffer();
}

for (let i = 0; i < 2000; i++) handleRequest();
console.log(process.pid);
process.stdin.on('end', () => process.kill(process.pid, 'SIGKILL')).resume();
