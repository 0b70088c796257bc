// Call sites at one moment or over the zoomed range: a table, the flame graph and one stack.

// The shim counts no further, so a total this large is only a lower bound.
const SITE_MOST_BYTES = 2 ** 56;

/** @typedef {Record<Weight, Figure> & {site: Site, place: number, error_bytes: number,
 *   blocks: number, resident_bytes: Figure, age_s: Figure}} SiteRow */

/** @typedef {object} SitesView
 * @property {SiteRow[]} rows
 * @property {Record<Weight, number>} omitted
 * @property {Weight} weight that leads
 * @property {Snapshot} snapshot of the live bytes
 * @property {string} span what growth is over, as a sentence
 */

/** @type {Column<SiteRow>} */
const GROWTH_COLUMN = bytesColumn('Growth', row => row.growth_bytes, formatChange);

/** @type {Column<SiteRow>[]} */
const SITE_COLUMNS = [
  bytesColumn('Live', row => row.live_bytes),
  { heading: 'Error', kind: '.muted', cell: row =>
    row.error_bytes && row.site.kind === 'mmap' ? 'too low' :
    row.error_bytes ? `± ${formatBytes(row.error_bytes)}` : row.live_bytes ? 'exact' : ABSENT },
  GROWTH_COLUMN,
  bytesColumn('Resident', row => row.resident_bytes),
  bytesColumn('Blocks', row => row.blocks, formatCount),
  bytesColumn('Total allocated', row => row.allocated_bytes,
    bytes => (Number(bytes) >= SITE_MOST_BYTES ? 'at least ' : '') + formatBytes(bytes)),
  bytesColumn('Age', row => row.age_s, age => age === null ? ABSENT : formatSeconds(age)),
];

/** The frame at which a site's stack parts from that of its closest namesake.
 * @param {Profile} profile @param {Site} site @param {SiteRow[]} rows */
function partingFrame({ frames }, site, rows) {
  const parting = Math.max(...rows.map(({ site: other }) => other.title !== site.title ? -1
    : site.stack.findIndex((frame, i) => frame !== other.stack[i])));
  return parting < 0 ? '' : frames[site.stack[parting]].join('');
}

/** What the rows are sorted by comes first, since a phone shows little more.
 * @param {Profile} profile @param {SitesView} view @returns {Column<SiteRow>[]} */
function siteColumns(profile, { rows, weight }) {
  const first = weight === 'growth_bytes' ? [GROWTH_COLUMN] : [];
  /** @param {SiteRow} row */
  const cell = ({ site }) => {
    const kind = ['giant', 'failed', 'mmap'].includes(site.kind) ? `[${site.kind}] ` : '';
    const frame = partingFrame(profile, site, rows);
    return element('span', kind + site.title,
      frame !== site.title && frame && element('span.muted', ` via ${frame}`));
  };
  return measuredColumns([
    { heading: 'Call site', kind: '.text.wide.code', key: row => row.site.title, cell },
    ...new Set([...first, ...SITE_COLUMNS])], rows);
}

/** @param {Site} site @param {number} place @param {number} at @returns {SiteRow} */
function siteRow(site, place, at) {
  const [live, error, blocks, allocated, growth, resident, ageS] =
    site.figures[at] || [0, 0, 0, 0, 0, null, 0];
  return { site, place, live_bytes: live, error_bytes: error, blocks, allocated_bytes: allocated,
    growth_bytes: growth, resident_bytes: resident, age_s: live && ageS ? ageS : null };
}

/** @param {Process} process @param {number} at @returns {SitesView} */
function viewAt({ profile, verdict }, at) {
  const snapshot = profile.snapshots[at];
  const spanS = snapshot.growth_span_s;
  const rows = profile.sites.map((site, place) => siteRow(site, place, at))
    .filter(({ site }) => site.figures[at]);
  const grows = verdict.endsWith('growth') && rows.some(row => Number(row.growth_bytes) > 0);
  return { rows, snapshot, omitted: snapshot.omitted, weight: grows ? 'growth_bytes' : 'live_bytes',
    span: spanS ? `Growth is over ${formatSeconds(spanS)}.` : '' };
}

/** The first and the last profile in a range, or with fewer than two in it, those around it.
 * A start of -1 stands for the time before anything was allocated.
 * @param {Snapshot[]} snapshots @param {Span} range */
function profilesAround(snapshots, [startS, endS]) {
  const first = snapshots.filter(({ time_s: time }) => time < startS).length;
  const last = snapshots.filter(({ time_s: time }) => time <= endS).length - 1;
  if (first < last) return [first, last];
  const after = Math.min(last + 1, snapshots.length - 1);
  return [Math.min(first, after) - 1, after];
}

/** @param {Profile} profile @param {Span} range @returns {SitesView} */
function viewOver({ snapshots, sites }, range) {
  const [from, to] = profilesAround(snapshots, range);
  const rows = sites.map((site, place) => {
    const [before, row] = [siteRow(site, place, from), siteRow(site, place, to)];
    const known = row.allocated_bytes !== null && site.figures[to];
    return { ...row, growth_bytes: Number(row.live_bytes) - Number(before.live_bytes),
      allocated_bytes:
        known ? Number(row.allocated_bytes) - Number(before.allocated_bytes) : null };
  }).filter(({ site }) => site.figures[from] || site.figures[to]);
  const { omitted } = snapshots[to];
  const risen = (/** @type {Weight} */ weight) =>
    omitted[weight] - (from < 0 ? 0 : snapshots[from].omitted[weight]);
  const timeOf = (/** @type {number} */ at) =>
    at < 0 ? 'the start' : `the profile at ${formatSeconds(snapshots[at].time_s, 0.1)}`;
  return {
    rows,
    snapshot: snapshots[to],
    weight: 'growth_bytes',
    omitted: { ...omitted, growth_bytes: risen('live_bytes'),
      allocated_bytes: risen('allocated_bytes') },
    span: `Growth and total allocated are from ${timeOf(from)} to ${timeOf(to)}, the nearest ` +
      'to the zoomed range.',
  };
}

/** @param {Profile} profile @param {SitesView} view */
function sitesNotes(profile, { snapshot, span }) {
  const hasMappings = profile.sites.some(({ kind }) => kind === 'mmap');
  return sentences(span,
    snapshot.since_attach && 'Only the blocks allocated since attach are counted.',
    hasMappings && 'An [mmap] site holds what is resident or in swap of its mappings' +
      (snapshot.mappings_since_attach ? ' since attach.' : '.'),
    hasMappings && !snapshot.sample_bytes && 'The heap has no call sites here.',
    snapshot.inferred && 'No profile saw this peak: it is worked out from those beside it.',
    snapshot.sample_bytes > 1 &&
      `Estimated from one stack in about every ${formatBytes(snapshot.sample_bytes)} allocated; ` +
      'the error is one standard error of the live bytes.',
    snapshot.lost_samples && `${formatCount(snapshot.lost_samples)} samples were lost.`,
    profile.omitted_sites && `${formatCount(profile.omitted_sites)} more sites, with ` +
      `${formatBytes(snapshot.omitted.live_bytes)} live, are ${leftOut()}.`);
}

/** The last profile says nothing of a program that has cleaned up, so then its peak leads.
 * @param {Profile} profile */
function showsPeak({ sites, snapshots, last, peak }) {
  const liveAt = (/** @type {number} */ at) => sites.reduce((sum, site, place) =>
    sum + Number(siteRow(site, place, at).live_bytes), snapshots[at].omitted.live_bytes);
  return viewed('profile') ? viewed('profile') === 'peak' : liveAt(last) < 0.75 * liveAt(peak);
}

/** @param {Profile} profile @param {SiteRow} row @param {number} [marked] */
function siteStack({ frames }, { site, live_bytes: live, growth_bytes: growth }, marked) {
  const caption = `${site.title}: ${formatBytes(live)} live` +
    (growth ? `, growth ${formatChange(growth)}` : '');
  return stackPanel(caption, site.stack.map(frame => frames[frame].join('')), site.cut, marked);
}

/** @param {HTMLElement} body @param {Process} process @param {SitesView} view */
function fillSites(body, process, view) {
  const { profile } = process;
  const stack = element('div.chosen');
  /** @param {SiteRow} row @param {number} [marked] */
  const show = (row, marked) => {
    grid.mark(other => other === row);
    fill(stack, siteStack(profile, row, marked));
  };
  /** @param {SiteRow} row @param {number} [marked] */
  const choose = (row, marked) => {
    setView({ site: row.place });
    show(row, marked);
  };
  const grid = table('Call sites', siteColumns(profile, view), view.rows,
    { choose, sortedBy: view.weight === 'growth_bytes' ? 'Growth' : 'Live' });
  const flame = flameGraph(profile, view, ({ largest, depth }) =>
    largest && choose(largest, largest.site.stack.length - depth));
  const notes = element('p.small', sitesNotes(profile, view));
  if (!view.rows.length) return void fill(body, notes, 'Nothing was live or allocated then.');
  fill(body, notes, grid.node, element('div.columns', flame, stack));
  show(view.rows.find(({ place }) => String(place) === viewed('site')) || grid.first());
}

/** Fills the section of call sites, if there is one, with what the address asks for. */
function showSites() {
  const box = document.getElementById('sites');
  if (!box) return;
  const process = viewedProcess();
  const { profile } = process;
  const range = viewedRange();
  const body = element('div.sites');
  const moments = [...new Set([profile.last, profile.peak])];
  // An inferred peak's time is a guess, which the chart can contradict.
  const names = moments.map(at => profile.snapshots[at]).map(({ inferred, time_s: time }, i) =>
    (i ? 'At the peak' : 'Last') + (inferred ? '' : `, ${formatSeconds(time)}`));
  const first = showsPeak(profile) ? moments.length - 1 : 0;
  const picker = range ? element('span.small', 'Over the zoomed range')
    : choices(names, first, chosen => {
      setView({ profile: chosen ? 'peak' : 'last' });
      fillSites(body, process, viewAt(process, moments[chosen]));
    });
  fill(box, section('Call sites', picker, body));
  fillSites(body, process, range ? viewOver(profile, range) : viewAt(process, moments[first]));
  explainTerms(box);
}

