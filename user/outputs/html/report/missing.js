// What a report of a process lacks, why, and how to get it; and how far its figures reach.

/** @param {Process} process */
function howToGetShim(process) {
  const { allocators, censuses, source } = process;
  const pid = hasEnded(process) ? 'PID' : process.pid;
  if (source === 'proc' && censuses.length && !allocators.some(({ use }) => use !== 'idle')) {
    return 'No allocator was seen in use, so the shim may have nothing to count.';
  }
  return `If “accountd doctor --pid ${pid}” gives it as a route, ` +
    `“sudo accountd --pid ${pid} --inject” counts from then on, with no restart. ` +
    '“accountd run --html FILE -- COMMAND” counts from the start.';
}

/** @param {Process} process */
function whyNoLedger(process) {
  const { censuses, heaps } = process;
  const reasons = heaps.map(({ name, reason }) => reason && `${name}: ${reason}`).filter(Boolean);
  if (reasons.length) return `The allocator could not be read (${reasons.join('; ')}).`;
  if (censuses.length) return 'No allocator was read, so RSS is split by mapping alone.';
  return hasEnded(process) ? 'It ended before a census was taken.'
    : `No census was taken. “accountd --pid ${process.pid}” begins with one.`;
}

/** @param {Process} process */
function missingList(process) {
  const { source, profile, censuses, runtime } = process;
  const shimmed = source === 'shim' || source === 'injected';
  const hasSites = profile.snapshots.length > 0;
  if (!viewedRun().start_unix_s) return null; // a Comet trace, whose verdict says what it holds
  /** @type {[boolean, string, string][]} */
  const parts = [
    [!shimmed, hasSites ? 'The balance' : 'The balance and call sites',
      `The process has no shim. ${howToGetShim(process)}`],
    [source === 'injected', 'Blocks from before the injection',
      'They count in RSS and “allocator in use”, and have no call site.'],
    [shimmed && !hasSites, 'Call sites', 'No profile was taken: sampling was off, or the process ' +
      'was not watched for long enough. “--sample” sets how often a stack is taken.'],
    [censuses.every(({ live_bytes: live }) => live === null),
      censuses.length ? 'Live and free bytes of the heap' : 'Where RSS goes', whyNoLedger(process)],
    [Boolean(runtime && runtime.reason), 'Some of the runtime’s regions',
      runtime ? capitalised(runtime.reason || '') : ''],
  ];
  const missing = parts.filter(([absent]) => absent);
  return missing.length > 0 && element('div.missing', element('b', 'Not in this report'),
    element('ul', ...missing.map(([, what, why]) =>
      element('li', element('b', `${what}. `), why))));
}

/** @param {Process} process @param {Process['allocators'][0]} allocator */
function coverageOf(process, { name, path, covered, use }) {
  const figure = isSinceAttach(process) ? 'the net since attach' : 'the balance';
  if (use === 'idle') return `${name} in ${path} is idle.`;
  if (process.balance_bytes === null) return `${name} was found in ${path}.`;
  return `${name} in ${path} is ${covered ? '' : 'not '}covered by ${figure}.`;
}

/** How far the figures can be trusted, and all that happened in order.
 * @param {Process} process */
function logSection(process) {
  const { allocators, heaps, audit, annotations } = process;
  const facts = [
    ...allocators.map(allocator => coverageOf(process, allocator)),
    ...heaps.map(({ name, allocator_bytes: bytes, reason }) =>
      `In use in ${name}: ${formatBytes(bytes)}. ${capitalised(reason || '')}`),
    audit.status !== 'off' && `Audit: ${audit.status}` +
      `${audit.windows ? ` in ${formatCount(audit.windows)} windows` : ''}. ` +
      capitalised(audit.detail || ''),
  ];
  return section('Events and coverage', null, annotations.length > 0 && table('Events', [
    { heading: 'Time', key: note => note.time_s, cell: note => formatSeconds(note.time_s) },
    textColumn('Kind', note => note.kind),
    { heading: 'Event', kind: '.text.wide', cell: note => note.text },
  ], annotations).node, ...facts.map(fact => fact && element('p.small', fact)));
}

