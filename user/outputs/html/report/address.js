// What the reader is looking at. The address holds it, so Back, a reload and a link all keep it.

/** @type {ReportData} */
const report = JSON.parse(byId('data').textContent || '');

/** @typedef {'run' | 'process' | 'range' | 'site' | 'profile' | 'flame'} ViewKey */

/** @param {ViewKey} key */
function viewed(key) {
  return new URLSearchParams(location.hash.slice(1)).get(key);
}

/** A null takes its key out. Back undoes a step, and passes over any other change.
 * @param {Partial<Record<ViewKey, string | number | null>>} changes @param {boolean} [isStep] */
function setView(changes, isStep = false) {
  const view = new URLSearchParams(location.hash.slice(1));
  for (const [key, value] of Object.entries(changes)) {
    if (value === null) view.delete(key);
    else view.set(key, String(value));
  }
  history[isStep ? 'pushState' : 'replaceState'](null, '', `#${view}`);
}

/** The last, unless another was chosen. A gate whose command never started has none. */
function viewedRun() {
  return report.runs[Number(viewed('run')) - 1] || report.runs[report.runs.length - 1];
}

function viewedProcess() {
  const { processes } = viewedRun();
  return processes.find(({ id }) => String(id) === viewed('process')) || processes[0];
}

/** @returns {Span | null} */
function viewedRange() {
  const [startS, endS] = (viewed('range') || '').split('_').map(parseFloat);
  return startS < endS && Number.isFinite(endS - startS) ? [startS, endS] : null;
}

/** Where the reader can find what the report had no room for. */
function leftOut() {
  return viewedRun().recorded ? 'left out here, and kept in the recording' : 'left out';
}

