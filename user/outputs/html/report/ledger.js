// One census: the rows of RSS, utilisation by size, the largest mappings and who pins the pages.

/** @typedef {{field: CensusFigure, label: string, help: string, key?: string}} LedgerRow */

/** The parts of a row, by that row's field.
 * @type {Record<string, LedgerRow[] | undefined>} */
const LEDGER_PARTS = {
  slack_bytes: [
    { field: 'rounding_bytes', label: 'rounding', help: 'Size classes and headers.' },
    { field: 'pinned_bytes', label: 'pinned', help: 'Free space beside live blocks.' },
  ],
  other_anon_bytes: [{ field: 'stack_bytes', label: 'stacks', help: 'The threads’ stacks.' }],
};

/** @type {[CensusFigure, string][]} */
const BESIDE_LEDGER = [
  ['untouched_bytes', 'allocated but not resident'],
  ['swapped_bytes', 'in swap'],
  ['lazy_free_bytes', 'lazily freed'],
  ['huge_page_bytes', 'in huge pages'],
];

/** @param {Census} census @param {LayerName[]} names */
function ledgerRows(census, names) {
  const rss = Number(census.rss_bytes);
  const rows = names.filter(({ key, field }) => key !== 'unsplit' || census[field]);
  const withParts = rows.flatMap((/** @type {LedgerRow} */ row) =>
    [row, ...(LEDGER_PARTS[row.field] || []).filter(({ field }) => census[field] !== null)]);
  const grid = table([
    { heading: 'Row', kind: '.text', cell: ({ key, label }) =>
      key ? element('span', painted('span.swatch', key), label) : element('span.part', label) },
    { heading: 'Bytes', cell: ({ field }) => formatBytes(census[field]) },
    { heading: 'Of RSS', cell: ({ field }) =>
      census[field] === null ? ABSENT : formatShare(Number(census[field]), rss) },
    { heading: '', kind: '.text.wide.muted', cell: ({ help }) => help },
  ], withParts);
  grid.style.maxHeight = 'none';
  const band = element('div.band', ...rows.map(({ key, field }) =>
    painted('span', key, Number(census[field]) / rss)));
  return element('div', band, grid);
}

/** @param {Census} census */
function ledgerRemarks(census) {
  const beside = BESIDE_LEDGER.filter(([field]) => census[field])
    .map(([field, label]) => `${formatBytes(census[field])} ${label}`);
  return [
    Number(census.trimmable_bytes) >= 2 ** 20 &&
      `A trim or purge would return at most ${formatBytes(census.trimmable_bytes)}.`,
    beside.length && `Also, apart from that sum: ${beside.join(', ')}.`,
    census.source === 'heap' &&
      'Read from the allocator’s structures, so “live” is rounded sizes with thread caches.',
  ].filter(remark => remark).join(' ');
}

/** @template T @param {string} heading @param {Column<T>[]} columns @param {T[]} rows */
function ledgerList(heading, columns, rows) {
  return rows.length > 0 && element('div', element('h3', heading), table(columns, rows));
}

/** @param {Census} census */
function ledgerLists({ classes, mappings, pins }) {
  const unused = (/** @type {Census['classes'][0]} */ size) => size.held_bytes - size.used_bytes;
  return element('div.columns',
    ledgerList('Utilisation by block size', [
      bytesColumn('Up to', size => size.block_bytes),
      { heading: 'Blocks', key: size => size.blocks, cell: size => formatCount(size.blocks) },
      bytesColumn('Held', size => size.held_bytes),
      { heading: 'Used', key: size => size.used_bytes / size.held_bytes, cell: size =>
        element('span', formatShare(size.used_bytes, size.held_bytes), element('span.meter',
          painted('span', 'balance', size.used_bytes / size.held_bytes))) },
    ], [...classes].sort((a, b) => unused(b) - unused(a))),
    element('div',
      ledgerList('Who pins the pages (estimated from samples)', [
        { heading: 'Call site', kind: '.text.wide.code', cell: pin => pin.title },
        bytesColumn('Live', pin => pin.live_bytes),
        bytesColumn('Pins', pin => pin.pinned_bytes),
      ], pins),
      ledgerList('Largest mappings outside the heap', [
        { heading: 'Mapping', kind: '.text.wide.code', cell: map => `${map.start} ${map.name}` },
        bytesColumn('Resident', map => map.resident_bytes),
      ], mappings)));
}

/** @param {Process} process @param {LayerName[]} names */
function ledgerSection({ censuses, time_s: lastS }, names) {
  if (!censuses.length) return null;
  const body = element('div.ledger');
  const picker = choices(censuses,
    ({ label, rss_bytes: rss, time_s: time }) =>
      `${label}: ${formatBytes(rss)} at ${formatSeconds(time)}, ` +
      `${formatSeconds(Math.max(lastS - time, 0))} before the last reading`,
    census => fill(body, ledgerRows(census, names), element('p', ledgerRemarks(census)),
      ledgerLists(census)));
  return section('Where RSS goes', picker, body);
}

