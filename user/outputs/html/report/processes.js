// The list of a run's processes, which a reader can sort and filter.

/** @param {Process} process */
function ending({ state, exit_status: status, signal }) {
  if (status !== null) return `exit ${status}`;
  if (signal !== null) return `signal ${signal}`;
  return state === 'gone' ? 'ended' : 'running';
}

/** Each process's arguments, less those that all of its name have: a build's compilers differ by
 * a word or two in hundreds of characters.
 * @param {Process[]} processes */
function tellingArguments(processes) {
  const wordsOf = (/** @type {Process} */ { cmdline }) => (cmdline || '').split(' ');
  /** @type {Map<string, Process[]>} */
  const byName = new Map();
  for (const process of processes) {
    byName.set(process.comm, [...byName.get(process.comm) || [], process]);
  }
  return new Map([...byName.values()].flatMap(alike => {
    const sets = alike.filter(({ cmdline }) => cmdline).map(process => new Set(wordsOf(process)));
    return alike.map(process => {
      const words = wordsOf(process).map(word => sets.every(set => set.has(word)) ? '…' : word)
        .filter((word, i, all) => word !== '…' || all[i - 1] !== '…');
      const text = words.length > 1 || words[0] !== '…' ? words.join(' ') : process.cmdline || '';
      return /** @type {[Process, string]} */ ([process, text]);
    });
  }));
}

/** @param {Process[]} processes @returns {Column<Process>[]} */
function processColumns(processes) {
  const commands = tellingArguments(processes);
  const names = new Map(processes.map(({ pid, comm }) => [pid, comm]));
  return measuredColumns([
    textColumn('Process', p => p.comm, '.name'),
    bytesColumn('Pid', p => p.pid, String),
    { heading: 'Verdict', kind: '.text', key: p => p.problem || p.verdict,
      cell: p => leadingBadge(p, p.problem || p.verdict) },
    { heading: 'Command', kind: '.text.wide.code', key: p => p.cmdline, cell: p =>
      withAttributes(element('span.command', commands.get(p) || ''), { title: p.cmdline || '' }) },
    { heading: 'Parent', kind: '.text', key: p => p.ppid,
      cell: p => p.ppid ? `${names.get(p.ppid) || 'pid'} ${p.ppid}` : ABSENT },
    { heading: 'Peak balance', key: p => isSinceAttach(p) ? null : p.peak_balance_bytes, cell: p =>
      isSinceAttach(p) ? ABSENT : withError(p.peak_balance_bytes, p.shown_peak_error_bytes) },
    bytesColumn('Net since attach', p => isSinceAttach(p) ? p.balance_bytes : null),
    bytesColumn('Peak RSS', p => p.peak_rss_bytes),
    bytesColumn('Last RSS', p => p.rss_bytes),
    textColumn('End', ending),
  ], processes);
}

/** @param {Run} run @param {(process: Process) => void} choose */
function processList({ processes, omitted_processes: omitted, recorded }, choose) {
  const grid = table('Processes', processColumns(processes), processes, { choose });
  const count = withAttributes(element('span.small'), { role: 'status' });
  const input = /** @type {HTMLInputElement} */ (withAttributes(element('input'), { type: 'search',
    placeholder: 'Filter by name, command or pid', 'aria-label': 'Filter the processes' }));
  input.addEventListener('input', () => {
    const words = input.value.toLowerCase().split(/\s+/);
    const shown = grid.filter(({ comm, cmdline, pid, ppid, problem, verdict }) => {
      const text = [comm, cmdline, pid, ppid, problem, verdict].join(' ').toLowerCase();
      return words.every(word => text.includes(word));
    });
    count.textContent = `${shown} of ${processes.length}`;
  });
  const note = sentences('Choose one to see it below.',
    omitted && `${formatCount(omitted)} smaller ones are left out.`,
    omitted && recorded && '“accountd report --pid” shows any.');
  return { mark: grid.mark, node: section('Processes', element('div.tools', count, input),
    grid.node, element('p.small', note)) };
}

