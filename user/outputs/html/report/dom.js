// Elements, tables and choices. Text reaches the report only as text nodes, so markup stays text.

/** @typedef {Node | string | null | false} Child */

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

/** Buttons of which one is pressed, the first to begin with. One option needs no buttons.
 * @template T
 * @param {T[]} options @param {(option: T) => string} name @param {(option: T) => void} choose */
function choices(options, name, choose) {
  const buttons = options.map(option => element('button', name(option)));
  /** @param {number} chosen */
  const press = chosen => {
    buttons.forEach((button, i) => button.setAttribute('aria-pressed', String(i === chosen)));
    choose(options[chosen]);
  };
  buttons.forEach((button, i) => button.addEventListener('click', () => press(i)));
  press(0);
  return options.length > 1 ? element('div.choices', ...buttons)
    : element('span.small', name(options[0]));
}

/** @template T
 * @typedef {object} Column
 * @property {string} heading
 * @property {(row: T) => Child} cell
 * @property {(row: T) => Figure | string} [key] makes it sortable
 * @property {string} [kind] classes, as in '.text'
 */

/** Absent figures go last, whichever way the rest are sorted.
 * @param {Figure | string} a @param {Figure | string} b @param {boolean} rising */
function compareKeys(a, b, rising) {
  if (a === null || b === null) return Number(a === null) - Number(b === null);
  return (Number(a > b) - Number(a < b)) * (rising ? 1 : -1);
}

/** @template T @param {Column<T>[]} columns @param {T} row */
function tableRow(columns, row) {
  return element('tr', ...columns.map(column => {
    const cell = element(`td${column.kind || ''}`, column.cell(row));
    if (cell.classList.contains('wide')) cell.title = cell.textContent || '';
    return cell;
  }));
}

/** @template T
 * @param {Column<T>[]} columns @param {T[]} rows
 * @param {(row: T) => void} [choose] called for the first row, and for each that is picked */
function table(columns, rows, choose) {
  const lines = rows.map(row => ({ row, node: tableRow(columns, row) }));
  const body = element('tbody', ...lines.map(line => line.node));
  const heads = columns.map(({ heading, key, kind }) => {
    const head = element(`th${kind || ''}`, key ? element('button', heading) : heading);
    if (key) head.addEventListener('click', () => {
      const before = head.getAttribute('aria-sort');
      const rising = before ? before === 'descending' : head.classList.contains('text');
      heads.forEach(other => other.removeAttribute('aria-sort'));
      head.setAttribute('aria-sort', rising ? 'ascending' : 'descending');
      lines.sort((a, b) => compareKeys(key(a.row), key(b.row), rising));
      body.append(...lines.map(line => line.node));
    });
    return head;
  });
  if (choose) lines.forEach(({ row, node }, i) => {
    const pick = () => {
      lines.forEach(line => line.node.classList.toggle('chosen', line.node === node));
      choose(row);
    };
    node.tabIndex = 0;
    node.addEventListener('click', pick);
    node.addEventListener('keydown', event => event.key === 'Enter' && pick());
    if (i === 0) pick();
  });
  return element('div.scroll', element('table', element('thead', element('tr', ...heads)), body));
}

/** A sortable column of sizes.
 * @template T @param {string} heading @param {(row: T) => Figure} key @returns {Column<T>} */
function bytesColumn(heading, key) {
  return { heading, key, cell: row => formatBytes(key(row)) };
}

