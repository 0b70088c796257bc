// Tables that sort, and whose rows can be chosen with the pointer or the keyboard.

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

/** @template T
 * @typedef {object} TableOptions
 * @property {(row: T) => void} [choose] called when the reader picks a row
 * @property {string} [sortedBy] the heading of the column to begin with, largest first
 */

/** @template T @param {Column<T>[]} columns @param {T} row */
function tableRow(columns, row) {
  return element('tr', ...columns.map(({ kind, cell }) => element(`td${kind || ''}`, cell(row))));
}

/** @template T
 * @param {Column<T>[]} columns
 * @param {(key: (row: T) => Figure | string, rising: boolean) => void} sort
 * @param {string} [sortedBy] */
function tableHead(columns, sort, sortedBy) {
  const heads = columns.map(({ heading, key, kind }) =>
    withMeaning(element(`th${kind || ''}`, key ? element('button', heading) : heading), heading));
  columns.forEach(({ heading, key }, i) => {
    if (!key) return;
    const order = (/** @type {boolean} */ rising) => {
      heads.forEach(other => other.removeAttribute('aria-sort'));
      heads[i].setAttribute('aria-sort', rising ? 'ascending' : 'descending');
      sort(key, rising);
    };
    heads[i].addEventListener('click', () => {
      const before = heads[i].getAttribute('aria-sort');
      order(before ? before === 'descending' : heads[i].classList.contains('text'));
    });
    if (heading === sortedBy) order(false);
  });
  return oneTabStop(element('thead', element('tr', ...heads)), 'button');
}

/** @template T
 * @param {string} name @param {Column<T>[]} columns @param {T[]} rows
 * @param {TableOptions<T>} [options] */
function table(name, columns, rows, options = {}) {
  const { choose, sortedBy } = options;
  const lines = rows.map(row => ({ row, node: tableRow(columns, row) }));
  const body = element('tbody', ...lines.map(line => line.node));
  const head = tableHead(columns, (key, rising) => {
    lines.sort((a, b) => compareKeys(key(a.row), key(b.row), rising));
    body.append(...lines.map(line => line.node));
  }, sortedBy);
  const grid = withAttributes(element('table', head, body), { 'aria-label': name });
  const node = element('div.scroll', grid);
  if (choose) {
    grid.setAttribute('role', 'grid');
    for (const { row, node: line } of lines) onPress(line, () => choose(row));
    oneTabStop(body, 'tr:not([hidden])');
  } else if (!columns.some(({ key }) => key)) {
    withAttributes(node, { tabindex: '0', role: 'group', 'aria-label': name });
  }
  return {
    node,
    first: () => lines[0].row,
    /** Shows which row is chosen, scrolling the table alone to it.
     * @param {(row: T) => boolean} isChosen */
    mark(isChosen) {
      for (const { row, node: line } of lines) {
        line.setAttribute('aria-selected', String(isChosen(row)));
        if (!isChosen(row)) continue;
        moveTabStop(body, line);
        node.scrollTop = Math.min(line.offsetTop - head.offsetHeight,
          Math.max(node.scrollTop, line.offsetTop + line.offsetHeight - node.clientHeight));
      }
    },
    /** Hides the other rows, and counts these.
     * @param {(row: T) => boolean} isShown */
    filter(isShown) {
      for (const { row, node: line } of lines) line.hidden = !isShown(row);
      const shown = lines.filter(line => !line.node.hidden);
      if (shown.length) moveTabStop(body, shown[0].node);
      return shown.length;
    },
  };
}

/** A sortable column of sizes.
 * @template T @param {string} heading @param {(row: T) => Figure} key
 * @param {(bytes: Figure) => string} [format] @returns {Column<T>} */
function bytesColumn(heading, key, format = formatBytes) {
  return { heading, key, cell: row => format(key(row)) };
}

/** @template T @param {string} heading @param {(row: T) => string} key @param {string} [kind]
 * @returns {Column<T>} */
function textColumn(heading, key, kind = '') {
  return { heading, key, cell: key, kind: `.text${kind}` };
}

/** Leaves out the columns in which no row has a figure.
 * @template T @param {Column<T>[]} columns @param {T[]} rows */
function measuredColumns(columns, rows) {
  return columns.filter(({ key }) => !key || rows.some(row => key(row) !== null));
}

/** A table under a heading; nothing if there are no rows.
 * @template T @param {string} heading @param {Column<T>[]} columns @param {T[]} rows */
function titledTable(heading, columns, rows) {
  return rows.length > 0 && element('div', element('h3', heading),
    table(heading, measuredColumns(columns, rows), rows).node);
}

