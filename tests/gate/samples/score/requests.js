const crypto = require("crypto");

async function serve(id) {
  const body = JSON.parse(JSON.stringify({ id, path: `/items/${id}`, tags: ["a", "b"] }));
  await new Promise(setImmediate);
  return /\d+$/.test(body.path) && crypto.randomInt(100);
}

(async () => {
  for (let id = 0; id < Number(process.argv[2]); id++) await serve(id);
})();
