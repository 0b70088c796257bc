// A flame graph of call sites, outermost frame on top. A frame that is pressed widens, and gives
// the stack of the largest site beneath it.

/** @typedef {object} FlameNode
 * @property {string} name
 * @property {number} bytes
 * @property {Map<string, FlameNode>} children
 * @property {FlameNode | null} caller
 * @property {number} depth
 * @property {SiteRow | null} largest the site beneath it with the most bytes
 */

/** @typedef {{node: FlameNode, name: string, left: number, width: number}} FlameBox */

const FLAME_ROW_HEIGHT = 22;
const FLAME_LEAST_SHARE = 0.004;
/** Rows below the last that is this full would be mostly blank, and wait for a press. */
const FLAME_LEAST_ROW_SHARE = 0.05;
/** Of a run of frames with no branch, this many stay at each end and the rest become one. */
const FLAME_RUN_ENDS = 3;
const FLAME_LEAST_FOLDED = 4;

/** @param {Profile} profile @param {SitesView} view @param {Weight} weight */
function flameTree(profile, view, weight) {
  /** @param {string} name @param {FlameNode | null} caller @returns {FlameNode} */
  const make = (name, caller) => ({ name, bytes: 0, children: new Map(), caller,
    depth: caller ? caller.depth + 1 : 0, largest: null });
  const root = make('all', null);
  /** @param {string[]} names @param {number} bytes @param {SiteRow | null} row */
  const add = (names, bytes, row) => {
    let node = root;
    for (let i = 0; bytes > 0 && i <= names.length; i++) {
      node.bytes += bytes;
      if (!node.largest || (row && bytes > Number(node.largest[weight]))) node.largest = row;
      if (i === names.length) break;
      const child = node.children.get(names[i]) || make(names[i], node);
      node.children.set(names[i], child);
      node = child;
    }
  };
  // What a failed call asked for was never allocated, and can dwarf all that was.
  for (const row of view.rows.filter(({ site }) => site.kind !== 'failed')) {
    const names = row.site.stack.map(frame => profile.frames[frame][0]).reverse();
    add(names.length ? names : [row.site.title], Number(row[weight]), row);
  }
  add(['(sites not in this report)'], view.omitted[weight], null);
  return root;
}

/** The same name always has the same blue.
 * @param {string} name */
function flameHue(name) {
  const hash = [...name].reduce((sum, letter) => (sum * 31 + letter.charCodeAt(0)) % 9973, 0);
  return 192 + hash % 26;
}

/** The frame that gives its site a title is never folded away.
 * @param {FlameNode[]} run each the only one drawn beneath the one before
 * @returns {{node: FlameNode, name: string}[]} */
function foldRun(run) {
  const shown = run.map(node => ({ node, name: node.name }));
  const folded = run.length - 2 * FLAME_RUN_ENDS;
  if (folded < FLAME_LEAST_FOLDED) return shown;
  const titled = run.map(({ name, largest }) =>
    Boolean(largest && largest.site.title.startsWith(name))).lastIndexOf(true);
  if (titled >= FLAME_RUN_ENDS && titled < run.length - FLAME_RUN_ENDS) {
    return [...foldRun(run.slice(0, titled + 1)), ...foldRun(run.slice(titled + 1))];
  }
  shown.splice(FLAME_RUN_ENDS, folded, { node: run[FLAME_RUN_ENDS], name: `… ${folded} frames` });
  return shown;
}

/** @param {FlameNode} focus */
function flameRows(focus) {
  /** @type {FlameBox[][]} */
  const rows = [];
  /** @param {FlameNode[]} run @param {number} row @param {number} left */
  const place = (run, row, left) => {
    const childrenOf = (/** @type {FlameNode} */ node) => [...node.children.values()]
      .filter(({ bytes }) => bytes >= FLAME_LEAST_SHARE * focus.bytes)
      .sort((a, b) => b.bytes - a.bytes);
    let children = childrenOf(run[run.length - 1]);
    while (children.length === 1 && children[0].bytes >= 0.99 * run[0].bytes) {
      run.push(children[0]);
      children = childrenOf(children[0]);
    }
    const shown = foldRun(run);
    shown.forEach(({ node, name }, i) => {
      rows[row + i] = rows[row + i] || [];
      rows[row + i].push({ node, name, left, width: Math.min(node.bytes / focus.bytes, 1) });
    });
    let next = left;
    for (const child of children) {
      place([child], row + shown.length, next);
      next += child.bytes / focus.bytes;
    }
  };
  /** @type {FlameNode[]} */
  const callers = [];
  for (let node = focus.caller; node; node = node.caller) callers.unshift(node);
  for (const { node, name } of foldRun(callers)) rows.push([{ node, name, left: 0, width: 1 }]);
  place([focus], rows.length, 0);
  return rows;
}

/** @param {HTMLElement} box @param {FlameNode} root @param {FlameNode} focus
 * @param {(node: FlameNode) => void} choose */
function drawFlame(box, root, focus, choose) {
  const all = flameRows(focus);
  const rows = all.filter(row =>
    row.reduce((sum, { width }) => sum + width, 0) >= FLAME_LEAST_ROW_SHARE);
  const graph = element('div.flame', ...rows.flatMap((row, top) => row.map(place => {
    const { node, name, left, width } = place;
    const frame = button(width > 0.02 ? `${name}  ${formatBytes(node.bytes)}` : '', () => {
      drawFlame(box, root, node, choose);
      /** @type {HTMLElement} */ (box.querySelector('.focus')).focus({ preventScroll: true });
      choose(node);
    });
    frame.title = `${name}\n${formatBytes(node.bytes)}, ${formatShare(node.bytes, root.bytes)}`;
    frame.classList.toggle('focus', node === focus);
    frame.style.cssText = `left: ${100 * left}%; width: ${100 * width}%; ` +
      `top: ${top * FLAME_ROW_HEIGHT}px; --hue: ${flameHue(node.name)}`;
    return frame;
  })));
  graph.style.height = `${rows.length * FLAME_ROW_HEIGHT}px`;
  fill(box, oneTabStop(graph, 'button'), rows.length < all.length &&
    element('p.small', 'Narrow stacks go deeper. Choose a frame to widen it.'));
  moveTabStop(graph, /** @type {HTMLElement} */ (graph.querySelector('.focus')));
}

/** @param {Profile} profile @param {SitesView} view @param {(node: FlameNode) => void} choose */
function flameGraph(profile, view, choose) {
  /** @type {[Weight, string][]} */
  const weights = [['live_bytes', 'Live bytes'], ['growth_bytes', 'Growth'],
    ['allocated_bytes', 'Total allocated']];
  const trees = weights
    .map(([weight, label]) => ({ weight, label, root: flameTree(profile, view, weight) }))
    .filter(({ root }) => root.bytes > 0);
  if (!trees.length) return null;
  const box = element('div');
  const draw = (/** @type {number} */ i) => drawFlame(box, trees[i].root, trees[i].root, choose);
  const first = Math.max(trees.findIndex(({ weight }) =>
    weight === (viewed('flame') || view.weight)), 0);
  const picker = choices(trees.map(({ label }) => label), first, chosen => {
    setView({ flame: trees[chosen].weight });
    draw(chosen);
  });
  draw(first);
  return element('div.flames', element('div.head', element('h3', 'Flame graph'), picker), box);
}

