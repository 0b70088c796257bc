// The report: a gate's result, the run's answer, its processes, and the details of the chosen one.
// Nothing above the list changes with the choice, so the list never moves under the pointer.

/** Where the header's buttons lead, by the element that takes the focus. */
const JUMPS = [
  ['Processes', '#processes input'],
  ['Chart', '#details .surface'],
  ['Call sites', '.sites tbody [tabindex="0"]'],
  ['Flame graph', '.flame [tabindex="0"]'],
  ['Stack', '.sites .panel button'],
  ['Where RSS goes', '.ledger .scroll'],
];

/** @type {Run | null} */
let shownRun = null;
/** @type {ReturnType<typeof processList> | null} */
let shownList = null;
/** @type {ReturnType<typeof runsTable> | null} */
let shownRuns = null;

function showJumps() {
  const find = (/** @type {string} */ selector) =>
    /** @type {HTMLElement | null} */ (document.querySelector(selector));
  const buttons = JUMPS.filter(([, selector]) => find(selector)).map(([label, selector]) =>
    button(label, () => {
      const target = find(selector);
      if (!target) return;
      target.focus({ preventScroll: true });
      target.scrollIntoView({ block: 'center' });
    }));
  fill(byId('jumps'), oneTabStop(element('div.choices', ...buttons), 'button'));
}

/** @param {Run} run @param {Process} process */
function showProcess(run, process) {
  const details = byId('details');
  const isAtTop = process === run.processes[0] && !run.groups.some(({ leads }) => leads);
  document.title = `${process.comm} (${process.pid}) · accountd`;
  removePlots(details);
  fill(details, !isAtTop && answerSection('h2', process));
  addMemoryChart(details, process);
  const sites = withAttributes(element('div'), { id: 'sites' });
  details.append(element('div', process.profile.snapshots.length > 0 && sites,
    ledgerSection(process), contentsSection(process), outsideSection(process)));
  addPoolPlots(details, process);
  addRatePlots(details, process);
  details.append(logSection(process));
  explainTerms(details);
  showSites();
  if (shownList) shownList.mark(other => other === process);
}

/** @param {Process} process */
function chooseProcess(process) {
  if (process === viewedProcess()) return;
  setView({ process: process.id, range: null, site: null, profile: null, flame: null }, true);
  showView();
}

/** @param {Run} run */
function chooseRun(run) {
  if (run === viewedRun()) return;
  setView({ run: report.runs.indexOf(run) + 1, process: null, range: null, site: null }, true);
  showView();
}

/** @param {Run} run */
function showRun(run) {
  const [top, list, tree] = ['finding', 'processes', 'tree'].map(byId);
  const began = new Date(run.start_unix_s * 1000).toISOString().slice(0, 19).replace('T', ' ');
  const leaders = run.groups.filter(({ leads }) => leads);
  byId('origin').textContent =
    run.start_unix_s ? `${run.host}, from ${began} UTC` : 'a Comet trace';
  removePlots(document.body);
  fill(top, !leaders.length && answerSection(report.gate ? 'h2' : 'h1', run.processes[0]));
  fill(tree);
  for (const group of run.groups) {
    if (group.leads) top.append(groupAnswer(group));
    if (group.leads || group.members.length > 1) addGroup(group.leads ? top : tree, group);
  }
  shownList = run.processes.length > 1 ? processList(run, chooseProcess) : null;
  fill(list, shownList && shownList.node);
  [top, list, tree].forEach(explainTerms);
  if (shownRuns) shownRuns.mark(other => other === run);
  shownRun = run;
}

function showView() {
  const run = viewedRun();
  if (!run) return;
  if (run !== shownRun) showRun(run);
  showProcess(run, viewedProcess());
  zoomPlots(viewedRange());
  showJumps();
}

/** @param {boolean} dark */
function setTheme(dark) {
  document.documentElement.classList.toggle('dark', dark);
  recolourPlots();
}

function start() {
  const prefersDark = matchMedia('(prefers-color-scheme: dark)');
  setTheme(prefersDark.matches);
  prefersDark.addEventListener('change', () => setTheme(prefersDark.matches));
  byId('theme').addEventListener('click', () =>
    setTheme(!document.documentElement.classList.contains('dark')));
  shownRuns = report.runs.length > 1 ? runsTable(chooseRun) : null;
  fill(byId('gate'), report.gate && gateSection(report.gate), shownRuns && section('Runs',
    element('span.small', 'The largest process of each. Choose one to see it below.'),
    shownRuns.node));
  explainTerms(byId('gate'));
  addEventListener('hashchange', showView);
  showView();
}

start();
