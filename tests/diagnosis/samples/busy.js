// Parses and compresses requests, and keeps the latest few hundred. It prints a line as it goes.
const zlib = require('zlib');
const recent = [];
let next = 0;
setInterval(() => {
  for (let i = 0; i < 200; i++) {
    recent[next++ % 500] = JSON.parse(JSON.stringify({ id: next, text: 'x'.repeat(3000) }));
  }
  zlib.gzipSync(JSON.stringify(recent.slice(0, 20)));
  if (next % 400 === 0) console.log();
}, 30);
