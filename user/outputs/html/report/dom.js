// Elements, choices and keys. Text reaches the report only as text nodes, so markup stays text.

/** @typedef {Node | string | null | undefined | false} Child */

/** @param {string} kind a tag and its classes, as in 'p.small' @param {...Child} children */
function element(kind, ...children) {
  const [tag, ...classes] = kind.split('.');
  const made = document.createElement(tag);
  made.classList.add(...classes);
  return fill(made, ...children);
}

/** @param {HTMLElement} parent @param {...Child} children */
function fill(parent, ...children) {
  parent.textContent = '';
  for (const child of children) if (child) parent.append(child);
  return parent;
}

/** @param {string} id */
function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @param {string} name of a colour in the style sheet */
function colour(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
}

/** @param {string} kind @param {string} name of its colour @param {number} [share] its width */
function painted(kind, name, share) {
  const made = element(kind);
  made.style[made.classList.contains('line') ? 'color' : 'background'] = `var(--${name})`;
  if (share !== undefined) made.style.width = `${100 * share}%`;
  return made;
}

/** @param {string} heading @param {Child} aside @param {...Child} children */
function section(heading, aside, ...children) {
  return element('section', element('div.head', element('h2', heading), aside), ...children);
}

/** @param {HTMLElement} node @param {Record<string, string>} attributes */
function withAttributes(node, attributes) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
}

/** @param {string} label @param {() => void} press */
function button(label, press) {
  const made = element('button', label);
  made.addEventListener('click', press);
  return made;
}

/** Makes any element answer as a button does.
 * @param {HTMLElement} node @param {() => void} press */
function onPress(node, press) {
  node.addEventListener('click', press);
  node.addEventListener('keydown', event => {
    if (event.key !== 'Enter' && event.key !== ' ') return;
    event.preventDefault();
    press();
  });
}

/** @param {HTMLElement} parent @param {HTMLElement} item the one at which Tab now stops */
function moveTabStop(parent, item) {
  parent.querySelectorAll('[tabindex="0"]').forEach(other => other.setAttribute('tabindex', '-1'));
  item.tabIndex = 0;
}

/** Tab stops once among the items, however many they are, and the arrows move between them.
 * @param {HTMLElement} parent @param {string} selector of the items */
function oneTabStop(parent, selector) {
  const items = () => /** @type {HTMLElement[]} */ ([...parent.querySelectorAll(selector)]);
  items().forEach((item, i) => item.setAttribute('tabindex', i ? '-1' : '0'));
  parent.addEventListener('keydown', event => {
    const all = items();
    const at = all.indexOf(/** @type {HTMLElement} */ (event.target));
    /** @type {Record<string, number | undefined>} */
    const places = { ArrowLeft: at - 1, ArrowUp: at - 1, ArrowRight: at + 1, ArrowDown: at + 1,
      Home: 0, End: all.length - 1 };
    const next = all[Number(places[event.key])];
    if (!next || event.altKey) return;
    event.preventDefault();
    moveTabStop(parent, next);
    next.focus();
  });
  return parent;
}

/** Buttons of which one is pressed. One option needs no buttons.
 * @param {string[]} names @param {number} first @param {(chosen: number) => void} choose */
function choices(names, first, choose) {
  if (names.length < 2) return element('span.small', names[0]);
  /** @param {number} chosen */
  const mark = chosen =>
    buttons.forEach((one, i) => one.setAttribute('aria-pressed', String(i === chosen)));
  const buttons = names.map((name, i) => button(name, () => {
    mark(i);
    choose(i);
  }));
  mark(first);
  return oneTabStop(element('div.choices', ...buttons), 'button');
}

/** @typedef {[label: string, value: string | null, detail: string]} Tile */

/** @param {Tile[]} all those with no value are left out */
function tiles(all) {
  return element('dl.tiles', ...all.map(([label, value, detail]) =>
    value !== null && value !== ABSENT && element('div', element('dt', label),
      element('dd.value', value), element('dd.small', detail))));
}

