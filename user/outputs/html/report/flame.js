// A flame graph of call sites, outermost frame on top. A click widens a frame; its callers go back.

/** @typedef {object} FlameNode
 * @property {string} name
 * @property {number} bytes
 * @property {Map<string, FlameNode>} children
 * @property {FlameNode[]} callers from the root down
 */

const FLAME_ROW_HEIGHT = 20;
const FLAME_LEAST_SHARE = 0.002;

/** @param {Snapshot} snapshot @param {Weight} weight */
function flameTree(snapshot, weight) {
  /** @type {FlameNode} */
  const root = { name: 'all', bytes: 0, children: new Map(), callers: [] };
  /** @param {string[]} names @param {number} bytes */
  const add = (names, bytes) => {
    if (bytes <= 0) return;
    let node = root;
    root.bytes += bytes;
    for (const name of names) {
      const child = node.children.get(name) ||
        { name, bytes: 0, children: new Map(), callers: [...node.callers, node] };
      node.children.set(name, child);
      child.bytes += bytes;
      node = child;
    }
  };
  // What a failed call asked for was never allocated, and can dwarf all that was.
  for (const site of snapshot.sites.filter(({ kind }) => kind !== 'failed')) {
    const names = site.stack.map(frame => snapshot.frames[frame][0]).reverse();
    add(names.length ? names : [site.title], Number(site[weight]));
  }
  add(['(sites not in this report)'], snapshot.omitted[weight]);
  return root;
}

/** The same name always has the same blue.
 * @param {string} name */
function flameHue(name) {
  const hash = [...name].reduce((sum, letter) => (sum * 31 + letter.charCodeAt(0)) % 9973, 0);
  return 192 + hash % 26;
}

/** @param {HTMLElement} box @param {FlameNode} focus */
function drawFlame(box, focus) {
  const total = (focus.callers[0] || focus).bytes;
  let rows = 0;
  /** @param {FlameNode} node @param {number} left @param {number} width */
  const addFrame = (node, left, width) => {
    const frame = element('div', width > 0.02 && `${node.name}  ${formatBytes(node.bytes)}`);
    frame.title = `${node.name}\n${formatBytes(node.bytes)}, ${formatShare(node.bytes, total)}`;
    frame.style.cssText = `left: ${100 * left}%; width: ${100 * width}%; ` +
      `top: ${node.callers.length * FLAME_ROW_HEIGHT}px; --hue: ${flameHue(node.name)}`;
    frame.addEventListener('click', () => drawFlame(box, node));
    rows = Math.max(rows, node.callers.length + 1);
    box.append(frame);
  };
  /** @param {FlameNode} node @param {number} left */
  const addTree = (node, left) => {
    if (node.bytes / focus.bytes < FLAME_LEAST_SHARE) return;
    addFrame(node, left, node.bytes / focus.bytes);
    let next = left;
    for (const child of [...node.children.values()].sort((a, b) => b.bytes - a.bytes)) {
      addTree(child, next);
      next += child.bytes / focus.bytes;
    }
  };
  fill(box);
  for (const caller of focus.callers) addFrame(caller, 0, 1);
  addTree(focus, 0);
  box.style.height = `${rows * FLAME_ROW_HEIGHT}px`;
}

/** @param {Snapshot} snapshot */
function flameGraph(snapshot) {
  /** @type {[Weight, string][]} */
  const weights = [['live_bytes', 'Live bytes'], ['growth_bytes', 'Growth'],
    ['allocated_bytes', 'Total allocated']];
  const trees = weights.map(([weight, label]) => ({ label, root: flameTree(snapshot, weight) }))
    .filter(({ root }) => root.bytes > 0);
  if (!trees.length) return null;
  const box = element('div.flame');
  const picker = choices(trees, ({ label }) => label, ({ root }) => drawFlame(box, root));
  return element('div', element('div.head', element('h3', 'Flame graph'), picker), box);
}

