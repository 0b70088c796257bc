// Call sites: a table in any order, the stack of the chosen one, and the flame graph.

// The shim counts no further, so a total this large is only a lower bound.
const SITE_MOST_BYTES = 2 ** 56;

/** @type {Column<Site>[]} */
const SITE_COLUMNS = [
  { heading: 'Call site', kind: '.text.wide.code', key: site => site.title, cell: site =>
    site.kind === 'giant' || site.kind === 'failed' ? `[${site.kind}] ${site.title}` : site.title },
  bytesColumn('Live', site => site.live_bytes),
  { heading: 'Error', kind: '.muted', cell: site =>
    site.error_bytes ? `± ${formatBytes(site.error_bytes)}` : site.live_bytes ? 'exact' : ABSENT },
  { heading: 'Blocks', key: site => site.live_blocks, cell: site => formatCount(site.live_blocks) },
  { heading: 'Growth', key: site => site.growth_bytes,
    cell: site => formatChange(site.growth_bytes) },
  { heading: 'Total allocated', key: site => site.allocated_bytes, cell: site =>
    (Number(site.allocated_bytes) >= SITE_MOST_BYTES ? 'at least ' : '') +
    formatBytes(site.allocated_bytes) },
  { heading: 'Age', key: site => site.live_bytes ? site.age_s : null,
    cell: site => site.live_bytes ? formatSeconds(site.age_s) : ABSENT },
];

/** @param {Snapshot} snapshot */
function snapshotNotes(snapshot) {
  return [
    snapshot.since_attach && 'Only the blocks allocated since attach are counted.',
    snapshot.sample_bytes > 1 &&
      `Estimated from one stack in about every ${formatBytes(snapshot.sample_bytes)} allocated; ` +
      'the error is one standard error of the live bytes.',
    snapshot.growth_span_s && `Growth is over ${formatSeconds(snapshot.growth_span_s)}.`,
    snapshot.lost_samples && `${formatCount(snapshot.lost_samples)} samples were lost.`,
    snapshot.omitted_sites && `${formatCount(snapshot.omitted_sites)} more sites, with ` +
      `${formatBytes(snapshot.omitted.live_bytes)} live, are in the recording.`,
  ].filter(note => note).join(' ');
}

/** @param {HTMLElement} body @param {Snapshot} snapshot */
function showSnapshot(body, snapshot) {
  const stack = element('ol.stack.code');
  const sites = [...snapshot.sites].sort((a, b) => compareKeys(a.live_bytes, b.live_bytes, false));
  const grid = table(SITE_COLUMNS, sites, site => fill(stack, ...site.stack.map(frame => {
    const [name, place] = snapshot.frames[frame];
    return element('li', name, element('span.muted', place));
  })));
  fill(body, element('p.small', snapshotNotes(snapshot)), grid,
    element('details', element('summary.small', 'Stack of the chosen site'), stack),
    flameGraph(snapshot));
  grid.addEventListener('click', event => {
    const details = /** @type {HTMLDetailsElement} */ (stack.parentElement);
    if (/** @type {HTMLElement} */ (event.target).closest('td')) details.open = true;
  });
}

/** @param {Process} process */
function sitesSection({ snapshots }) {
  const filled = snapshots.filter(({ sites }) => sites.length);
  if (!filled.length) return null;
  const body = element('div.sites');
  const picker = choices(filled, ({ label, time_s: time }) => `${label}, at ${formatSeconds(time)}`,
    snapshot => showSnapshot(body, snapshot));
  return section('Call sites', picker, body);
}

