// A tree or a cgroup: its answer, its charge against the limit, what that is made of, its members.

/** @param {Group} group */
function groupFigures(group) {
  const when = `at ${group.at_peak ? 'its largest, ' : ''}${formatSeconds(group.time_s)}`;
  const { time_to_limit_s: leftS, time_to_limit_error_s: errorS } = group;
  return tiles([
    [`Charge ${when}`, formatBytes(group.charged_bytes),
      group.limit_bytes === null ? 'with no limit'
        : `of a limit of ${formatBytes(group.limit_bytes)}`],
    ['Time to the limit', leftS === null || group.at_peak ? null : formatSeconds(leftS, 1),
      `± ${formatSeconds(Number(errorS), 1)}, at the present growth`],
    ['Working set', formatBytes(group.working_set_bytes), 'as Kubernetes counts it'],
    ['OOM kills', group.oom_kills ? formatCount(group.oom_kills) : null,
      group.kind === 'cgroup' ? 'since the cgroup was made' : 'while it was watched'],
    [`PSS ${when}`, withError(group.pss_bytes, group.pss_error_bytes), 'shared pages counted once'],
    ['Processes', formatCount(group.processes), when],
  ]);
}

/** @param {Group} group */
function groupAnswer(group) {
  return element('section.answer',
    element('div', leadingBadge(group, group.verdict), ' ',
      element('span.muted', `${group.kind} ${group.name}`)),
    ...verdictParts(report.gate ? 'h2' : 'h1', group), groupFigures(group));
}

/** @param {Group} group */
function chargeTable({ ledger, holders, charged_bytes: charged }) {
  const rows = report.charge_rows.map(row => ({ ...row, bytes: ledger && ledger[row.field] }))
    .filter(({ bytes }) => bytes).sort((a, b) => Number(b.bytes) - Number(a.bytes));
  /** @param {string} name of a row */
  const heldBy = name => holders.filter(({ row }) => row === name).map(holder =>
    `${holder.name}${holder.pid ? ` (pid ${holder.pid})` : ''} ${formatBytes(holder.bytes)}`);
  return titledTable('What the charge is made of', [
    textColumn('Row', row => row.label),
    bytesColumn('Bytes', row => row.bytes),
    { heading: 'Share', cell: row => formatShare(Number(row.bytes), Number(charged)) },
    textColumn('Reclaimable', row => row.reclaimable),
    { heading: 'Last seen held by', kind: '.text.wide',
      key: row => heldBy(row.name).join('; ') || null, cell: row => heldBy(row.name).join('; ') },
  ], rows);
}

/** @param {Group} group */
function membersTable({ members }) {
  return members.length > 1 && titledTable('Members', [
    textColumn('Process', member => member.cmdline || member.comm, '.wide'),
    bytesColumn('Pid', member => member.pid, String),
    { heading: 'Verdict', kind: '.text', cell: member =>
      element('span', badge(member.verdict), member.differs && ' stands out') },
    bytesColumn('PSS', member => member.pss_bytes),
    bytesColumn('Private', member => member.private_bytes),
    bytesColumn('RSS', member => member.rss_bytes),
    bytesColumn('Growth', member => member.growth_bytes_per_s || null, formatRate),
  ], members);
}

/** @param {HTMLElement} parent @param {Group} group */
function addGroup(parent, group) {
  const { times, curves } = group.timeline;
  const charged = curves.charged_bytes;
  const box = section(charged ? 'The cgroup’s charge' : 'The whole tree',
    times.length > 0 && zoomButtons(times), !group.leads && groupFigures(group));
  parent.append(box);
  addPlot(box, times, {
    name: 'group',
    height: 240,
    lines: charged ? [
      { label: 'charge', colour: 'rss', values: charged },
      { label: 'working set', colour: 'allocator', thin: true, values: curves.working_set_bytes },
      { label: 'not reclaimable', colour: 'balance', filled: true,
        values: curves.unreclaimable_bytes },
      { ...limitLine('limit', group.limit_bytes, [charged], 20), values: curves.limit_bytes },
    ] : [
      { label: 'PSS', colour: 'rss', values: curves.pss_bytes },
      { label: '±', colour: 'rss', unplotted: true, values: curves.pss_error_bytes },
      { label: 'private', colour: 'balance', filled: true, values: curves.private_bytes },
    ],
  });
  box.append(element('div', !charged && element('p.small', 'PSS is read only now and then, so it ' +
    'moves in steps. “±” is how far off it may have been at that time.'),
  chargeTable(group), membersTable(group)));
}

