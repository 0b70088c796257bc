// Where a process's memory is: a census of its RSS, what its heaps hold, and what is outside RSS.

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
  ['thread_cache_bytes', 'in threads’ caches'],
  ['lazy_free_bytes', 'lazily freed'],
  ['huge_page_bytes', 'in huge pages'],
];

/** @type {Record<string, string | undefined>} */
const OUTSIDE_RSS = {
  swap_bytes: 'In swap',
  page_table_bytes: 'Page tables',
  open_file_bytes: 'Open memfd and tmpfs files',
  socket_bytes: 'Queued in sockets',
};

/** Less than this is not worth a sentence. */
const NOTABLE_BYTES = 2 ** 20;

/** @param {Census} census */
function ledgerRows(census) {
  const rss = Number(census.rss_bytes);
  const rows = report.layer_names.filter(({ key, field }) =>
    key === 'unsplit' ? census[field] : census[field] !== null);
  const withParts = rows.flatMap((/** @type {LedgerRow} */ row) =>
    [row, ...(LEDGER_PARTS[row.field] || []).filter(({ field }) => census[field] !== null)]);
  const grid = table('Rows of RSS', [
    { heading: 'Row', kind: '.text', cell: ({ key, label }) =>
      key ? element('span', painted('span.swatch', key), label) : element('span.part', label) },
    { heading: 'Bytes', cell: ({ field }) => formatBytes(census[field]) },
    { heading: 'Of RSS', cell: ({ field }) =>
      census[field] === null ? ABSENT : formatShare(Number(census[field]), rss) },
    { heading: 'Meaning', kind: '.text.wide.muted', cell: ({ help }) => help },
  ], withParts).node;
  grid.style.maxHeight = 'none';
  const band = element('div.band', ...rows.map(({ key, field }) =>
    painted('span', key, Number(census[field]) / rss)));
  return element('div', band, grid);
}

/** @param {Census} census */
function ledgerRemarks(census) {
  const beside = BESIDE_LEDGER.filter(([field]) => Number(census[field]) >= NOTABLE_BYTES)
    .map(([field, label]) => `${formatBytes(census[field])} ${label}`);
  return sentences(
    Number(census.trimmable_bytes) >= NOTABLE_BYTES &&
      `A trim or purge would return at most ${formatBytes(census.trimmable_bytes)}.`,
    beside.length && `Counted apart from these rows: ${beside.join(', ')}.`,
    census.source === 'heap' &&
      'Read from the allocator’s structures, so “live” is rounded sizes with thread caches.');
}

/** @param {string} heading of its names @returns {Column<Region>[]} */
function regionColumns(heading) {
  return [
    textColumn(heading, region => region.name, '.wide.code'),
    bytesColumn('Resident', region => region.bytes),
    bytesColumn('Count', region => region.count, formatCount),
    bytesColumn('Used', region => region.used_bytes),
    bytesColumn('Limit', region => region.limit_bytes),
    bytesColumn('Growth', region => region.growth_bytes_per_s || null, formatRate),
  ];
}

/** @param {Census} census */
function ledgerLists({ classes, mappings, pins, regions, files }) {
  const unused = (/** @type {Census['classes'][0]} */ size) => size.held_bytes - size.used_bytes;
  return element('div.columns',
    titledTable('Regions outside the allocators', regionColumns('Region'), regions),
    titledTable('Mapped files and shared memory', regionColumns('File'), files),
    titledTable('Utilisation by block size', [
      bytesColumn('Up to', size => size.block_bytes),
      { heading: 'Blocks', key: size => size.blocks, cell: size => formatCount(size.blocks) },
      bytesColumn('Held', size => size.held_bytes),
      { heading: 'Used', key: size => size.used_bytes / size.held_bytes, cell: size =>
        element('span', formatShare(size.used_bytes, size.held_bytes), element('span.meter',
          painted('span', 'balance', size.used_bytes / size.held_bytes))) },
    ], [...classes].sort((a, b) => unused(b) - unused(a))),
    titledTable('Who pins the pages (estimated from samples)', [
      { heading: 'Call site', kind: '.text.wide.code', cell: pin => pin.title },
      bytesColumn('Live', pin => pin.live_bytes),
      bytesColumn('Pins', pin => pin.pinned_bytes),
    ], pins),
    !regions.length && titledTable('Largest mappings outside the heap', [
      { heading: 'Mapping', kind: '.text.wide.code', cell: map => `${map.start} ${map.name}` },
      bytesColumn('Resident', map => map.resident_bytes),
    ], mappings));
}

/** The census that shows what the answer is about.
 * @param {Process} process */
function firstCensus(process) {
  const sizes = process.censuses.map(({ rss_bytes: rss }) => Number(rss));
  const wastes = process.censuses.map(census =>
    Number(census.slack_bytes) + Number(census.retained_bytes));
  if (mainEpisode(process)) return wastes.indexOf(Math.max(...wastes));
  const shrank = sizes[0] < Math.max(...sizes) / 2 && !WASTE[process.verdict];
  return shrank ? sizes.indexOf(Math.max(...sizes)) : 0;
}

/** @param {Process} process */
function ledgerSection(process) {
  const { censuses, time_s: lastS } = process;
  if (!censuses.length) return null;
  const body = element('div.ledger');
  /** @param {number} chosen */
  const show = chosen => {
    const census = censuses[chosen];
    fill(body, element('p.small', `The census at ${formatSeconds(census.time_s)}, ` +
      `${formatSeconds(Math.max(lastS - census.time_s, 0))} before the last reading.`),
    ledgerRows(census), element('p', ledgerRemarks(census)), ledgerLists(census));
  };
  const names = censuses.map(({ label, rss_bytes: rss }) => `${label} (RSS ${formatBytes(rss)})`);
  show(firstCensus(process));
  return section('Where RSS goes', choices(names, firstCensus(process), show), body);
}

/** @param {Process} process */
function contentsSection({ contents }) {
  if (!contents || !contents.length) return null;
  const { time_s: timeS, growth_span_s: spanS } = contents[0];
  /** @type {Column<Content>[]} */
  const columns = [
    textColumn('Type', ({ type }) => type || '(not known)', '.wide.code'),
    textColumn('Heap', ({ heap }) => heap),
    bytesColumn('Each', content => content.block_bytes),
    bytesColumn('Blocks', content => content.blocks, formatCount),
    { heading: 'In all', key: content => content.bytes,
      cell: content => withError(content.bytes, content.error_bytes) },
    bytesColumn('Growth', content => content.growth_bytes, formatChange),
  ];
  return section('What the heap holds',
    element('span.small', sentences(`At ${formatSeconds(timeS)}.`,
      spanS && `Growth is over ${formatSeconds(spanS)}.`)),
    table('Contents', measuredColumns(columns, contents), contents, { sortedBy: 'In all' }).node);
}

/** @param {Process} process */
function outsideSection({ outside_rss: outside, descriptors }) {
  const parts = Object.entries(outside).filter(([, bytes]) => Number(bytes) >= NOTABLE_BYTES);
  return parts.length > 0 && section('Outside RSS', element('span.small', 'At the last reading'),
    tiles(parts.map(([field, bytes]) => [OUTSIDE_RSS[field] || field, formatBytes(bytes), ''])),
    titledTable('Descriptors that hold memory', [
      textColumn('Name', held => held.name, '.wide.code'),
      textColumn('Kind', held => held.kind),
      bytesColumn('Count', held => held.count, formatCount),
      bytesColumn('Bytes', held => held.bytes),
    ], descriptors));
}

