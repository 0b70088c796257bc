// The report: the finding and key figures of the chosen process, the list of all, and its details.

/** @type {ReportData} */
const recording = JSON.parse(byId('data').textContent || '');
let shown = recording.processes[0];

/** @param {Process} process */
function isSinceAttach({ source }) {
  return source === 'probes' || source === 'injected';
}

/** @param {Process} process */
function verdictBadge({ verdict }) {
  return element(`span.verdict.${verdict}`, verdict === 'unknown' ? 'no verdict' : verdict);
}

/** @param {Process} process */
function keyFigures(process) {
  const error = process.balance_error_bytes;
  const peakError = process.peak_balance_error_bytes;
  const balance = peakError === null ? 'Balance' : 'Estimated balance';
  const growth = process.growth_bytes_per_s;
  const { peak_unreserved_time_s: unreservedS } = process;
  const heapsRead = process.heaps.length ? `; at ${formatSeconds(process.heaps[0].time_s)}` : '';
  /** @type {[string, Figure, string, ((figure: number) => string)?][]} */
  const tiles = [
    [isSinceAttach(process) ? 'Net since attach' : balance, process.balance_bytes,
      `${error ? `± ${formatBytes(error)}, ` : ''}peak ${formatBytes(process.peak_balance_bytes)}` +
      (peakError === null ? '' : ` ± ${formatBytes(peakError)}`)],
    ['Allocator in use', process.allocator_bytes, `rounded, with caches${heapsRead}`],
    ['RSS', process.rss_bytes, `peak ${formatBytes(process.peak_rss_bytes)}`],
    ['Cgroup limit', process.cgroup_limit_bytes, 'shared with its cgroup'],
    ['Heap growth', growth, 'of late', bytes => `${formatChange(bytes)}/s`],
    ['Reserved', process.reserved_bytes, 'in all pools'],
    ['Peak unreserved', process.peak_unreserved_bytes, `at ${formatSeconds(Number(unreservedS))}`],
    ['Allocations', process.allocs, `${formatBytes(process.allocated_bytes)} in all`, formatCount],
  ];
  return element('dl.tiles', ...tiles.map(([label, figure, detail, format = formatBytes]) =>
    figure !== null && element('div', element('dt', label), element('dd.value', format(figure)),
      element('dd.small', detail))));
}

/** @param {Process} process */
function findingSection(process) {
  const notices = [recording.caveat, ...process.warnings];
  return element('section',
    element('div', verdictBadge(process), ' ', element('span.muted', process.title)),
    element('h1', process.finding),
    process.remedy && element('p', process.remedy),
    process.earlier && element('p', process.earlier),
    ...notices.map(notice => notice && element('p.notice', notice)),
    keyFigures(process));
}

/** How far the figures can be trusted, and all that happened in order.
 * @param {Process} process */
function logSection({ allocators, heaps, audit, annotations }) {
  const facts = [
    ...allocators.map(({ name, path, covered, use }) => `${name} in ${path} is ` +
      (use === 'idle' ? 'idle.' : `${covered ? '' : 'not '}covered by the balance.`)),
    ...heaps.map(({ name, allocator_bytes: bytes, reason }) =>
      `In use in ${name}: ${formatBytes(bytes)}. ${capitalised(reason || '')}`),
    audit.status !== 'off' &&
      `Audit: ${audit.status}${audit.windows ? ` in ${formatCount(audit.windows)} windows` : ''}. ` +
      capitalised(audit.detail || ''),
  ];
  return section('Events and coverage', null, annotations.length > 0 && table([
    { heading: 'Time', key: note => note.time_s, cell: note => formatSeconds(note.time_s) },
    { heading: 'Kind', kind: '.text', key: note => note.kind, cell: note => note.kind },
    { heading: '', kind: '.text.wide', cell: note => note.text },
  ], annotations), ...facts.map(fact => fact && element('p.small', fact)));
}

/** @param {Process} process */
function showProcess(process) {
  const details = byId('details');
  shown = process;
  document.title = `${process.comm} (${process.pid}) · accountd`;
  removePlots();
  fill(byId('finding'), findingSection(process));
  addCharts(fill(details), process, recording.layer_names);
  for (const part of [ledgerSection(process, recording.layer_names), sitesSection(process),
    logSection(process)]) {
    if (part) details.append(part);
  }
}

/** @param {Process} process */
function ending({ state, exit_status: status, signal }) {
  if (status !== null) return `exit ${status}`;
  if (signal !== null) return `signal ${signal}`;
  return state === 'gone' ? 'ended' : 'running';
}

function processesSection() {
  const { processes, omitted_processes: omitted } = recording;
  /** @param {string} heading @param {(process: Process) => Figure} key */
  const ifMeasured = (heading, key) =>
    processes.some(process => key(process) !== null) ? [bytesColumn(heading, key)] : [];
  const shimmed = (/** @type {Process} */ process) => !isSinceAttach(process);
  /** @type {Column<Process>[]} */
  const columns = [
    { heading: 'Process', kind: '.text.wide', key: p => p.comm, cell: p => p.comm },
    { heading: 'Pid', key: p => p.pid, cell: p => String(p.pid) },
    { heading: 'Verdict', kind: '.text', key: p => p.verdict, cell: verdictBadge },
    ...ifMeasured('Balance', p => shimmed(p) ? p.balance_bytes : null),
    ...ifMeasured('Estimate ±',
      p => p.peak_balance_error_bytes === null ? null : p.balance_error_bytes),
    ...ifMeasured('Peak', p => shimmed(p) ? p.peak_balance_bytes : null),
    ...ifMeasured('Net since attach', p => shimmed(p) ? null : p.balance_bytes),
    ...ifMeasured('Allocator', p => p.allocator_bytes),
    ...ifMeasured('RSS', p => p.rss_bytes),
    ...ifMeasured('Peak RSS', p => p.peak_rss_bytes),
    ...ifMeasured('Reserved', p => p.reserved_bytes),
    { heading: 'End', kind: '.text', key: ending, cell: ending },
  ];
  const grid = table(columns, processes, showProcess);
  grid.style.maxHeight = '230px';
  const aside = omitted
    ? `${formatCount(omitted)} smaller ones are left out; report --pid shows any`
    : processes.length > 1 && 'Choose one to see it';
  return section('Processes', element('span.small', aside), grid);
}

/** The charts are canvases, which take new colours only when they are drawn again.
 * @param {boolean} dark */
function setTheme(dark) {
  document.documentElement.classList.toggle('dark', dark);
  if (!plots.length) return;
  const range = plots[0].graph.xAxisRange();
  showProcess(shown);
  zoomPlots(range);
}

function start() {
  const prefersDark = matchMedia('(prefers-color-scheme: dark)');
  const began = new Date(recording.start_unix_s * 1000).toISOString().slice(0, 19);
  setTheme(prefersDark.matches);
  prefersDark.addEventListener('change', () => setTheme(prefersDark.matches));
  byId('theme').addEventListener('click', () =>
    setTheme(!document.documentElement.classList.contains('dark')));
  byId('origin').textContent = recording.start_unix_s
    ? `${recording.host}, from ${began.replace('T', ' ')} UTC` : 'a Comet trace';
  fill(byId('processes'), processesSection());
}

start();
