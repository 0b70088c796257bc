// The gate's result: each check with its limit and its stacks, and the runs that it made.

/** @param {number} status of the gate or of a check @param {string} word */
function statusBadge(status, word) {
  return element(`span.verdict.${status === 0 ? 'steady' : status === 1 ? 'failed' : 'unjudged'}`,
    word);
}

/** @param {Check} check */
function checkPart({ check, status, tag, text, remedy, culprits }) {
  const stacks = culprits.map(({ charge, title, frames, cut }) =>
    stackPanel(`${title}: ${charge}`, frames, cut));
  return element('div.check',
    element('p', statusBadge(status, tag), ' ', element('b', `${check}: `), text),
    remedyLine(remedy), stacks[0] || null,
    stacks.length > 1 && element('details',
      element('summary', `Other stacks (${stacks.length - 1})`), ...stacks.slice(1)));
}

/** @param {Gate} gate */
function gateSection({ command, status, outcome, checks, notes }) {
  const worst = checks.filter(check => check.status === status);
  const named = [...new Set(worst.map(({ check }) => check))].join(', ');
  return element('section.answer',
    element('div', statusBadge(status, `gate: exit status ${status}`), ' ',
      element('span.muted.command', command)),
    element('h1.headline', `The gate ${outcome}${status && named ? `: ${named}` : ''}.`),
    ...[...worst, ...checks.filter(check => !worst.includes(check))].map(checkPart),
    ...notes.map(note => element('p.small', note)));
}

/** @param {(run: Run) => void} choose */
function runsTable(choose) {
  /** @param {string} heading @param {(process: Process) => Figure} figureOf */
  const largest = (heading, figureOf) => bytesColumn(heading, (/** @type {Run} */ run) => {
    const known = run.processes.map(figureOf).filter(bytes => bytes !== null).map(Number);
    return known.length ? Math.max(...known) : null;
  });
  return table('Runs', [
    { heading: 'Run', kind: '.text.wide',
      cell: run => `${report.runs.indexOf(run) + 1}. ${run.label || ''}` },
    bytesColumn('Processes', run => run.processes.length + run.omitted_processes, formatCount),
    largest('Balance at the end', process => process.balance_bytes),
    largest('Peak balance', process => process.peak_balance_bytes),
    largest('Peak RSS', process => process.peak_rss_bytes),
  ], report.runs, { choose });
}

