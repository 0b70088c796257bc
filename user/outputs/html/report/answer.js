// The answer for a process or a group: what is wrong or was, what to do, and the key figures.

/** What a cause that is no leak did with memory.
 * @type {Record<string, string | undefined>} */
const WASTE = {
  retention: 'free but retained by the allocator',
  'thread-caches': 'free but kept in threads’ caches',
  fragmentation: 'free but pinned by live blocks',
  'huge-pages': 'resident only to fill huge pages',
};

/** Waste that is over leads the report if it was this much of the peak RSS. */
const NOTABLE_SHARE = 0.2;

/** @param {Process} process */
function isSinceAttach({ source }) {
  return source === 'probes' || source === 'injected';
}

/** @param {Process} process */
function hasEnded({ state }) {
  return state !== 'running' && state !== 'left';
}

/** Beside a gate that did not pass, no verdict may look like a pass.
 * @param {string} word a verdict, or the cause of an event */
function badge(word) {
  const plain = word === 'steady' && report.gate && report.gate.status;
  return element(`span.verdict${plain ? '' : `.${word}`}`,
    word === 'unknown' ? 'no verdict' : word);
}

/** A kill comes before the verdict on what led there.
 * @param {Judged} judged @param {string} verdict */
function leadingBadge({ findings }, verdict) {
  return badge((findings || []).some(({ cause }) => cause === 'oom-kill') ? 'oom-kill' : verdict);
}

/** The largest waste of a process that is steady by now, if it was notable.
 * @param {Process} process */
function mainEpisode({ verdict, problem, episodes, peak_rss_bytes: peak }) {
  if (verdict !== 'steady' || problem === 'oom-kill') return undefined;
  return episodes.filter(({ cause, bytes }) =>
    WASTE[cause] && Number(bytes) >= NOTABLE_SHARE * Number(peak))
    .sort((a, b) => Number(b.bytes) - Number(a.bytes))[0];
}

/** Memory that grew and then stayed may yet be a leak that has paused.
 * @param {Process} process @param {Episode} episode */
function episodeHeadline(process, { cause, bytes, time_s: timeS }) {
  const grew = process.episodes.some(({ verdict }) => verdict.endsWith('growth'));
  const stayed = Number(process.rss_bytes) > Number(process.peak_rss_bytes) / 2;
  return `${grew && stayed ? 'Nothing grows now' : 'No leak was seen'}, but at ` +
    `${formatSeconds(timeS)}, ${formatBytes(bytes)} was ${WASTE[cause]}.`;
}

/** @param {string | null} remedy */
function remedyLine(remedy) {
  return remedy && element('p.remedy', element('b', 'Remedy: '), remedy);
}

/** The first sentence as the heading, and the rest beneath it.
 * @param {string} tag @param {string} message */
function headline(tag, message) {
  const end = (message.indexOf('. ') + 1) || message.length;
  return [element(`${tag}.headline`, message.slice(0, end)),
    end < message.length && element('p', message.slice(end + 1))];
}

/** @param {string} lead @param {Finding} finding */
function otherFinding(lead, { cause, message, remedy }) {
  return element('div.also', element('p', element('b', `${lead} ${cause}. `), message),
    remedyLine(remedy));
}

/** The verdict with its remedy, and then every other finding.
 * @param {string} tag of its heading @param {Judged} judged */
function verdictParts(tag, { finding, remedy, findings }) {
  return [...headline(tag, finding || 'There is no verdict.'), remedyLine(remedy),
    ...(findings || []).filter(({ message }) => !(finding || '').endsWith(message))
      .map(other => otherFinding('Also', other))];
}

/** @param {string} tag @param {Process} process @param {Episode} episode */
function episodeParts(tag, process, episode) {
  const atEnd = verdictParts('p', process);
  return [element(`${tag}.headline`, episodeHeadline(process, episode)),
    element('p', element('b', 'Then: '), episode.message), remedyLine(episode.remedy),
    element('div.also', element('p', element('b', 'At the end: '), process.finding),
      ...atEnd.slice(2))];
}

/** A recording from before episodes were kept has only its verdicts to go by.
 * @param {Process} process @param {Episode | undefined} main */
function earlierFindings({ episodes, earlier }, main) {
  const others = episodes.filter(episode => episode !== main && episode.verdict !== 'unknown');
  if (!others.length) return !main && earlier && element('p', earlier);
  return element('details.earlier',
    element('summary', `Earlier in the run: ${others.map(({ cause }) => cause).join(', ')}`),
    ...others.map(episode => otherFinding(`At ${formatSeconds(episode.time_s)},`, episode)));
}

/** @param {Figure} bytes @param {Figure} error */
function withError(bytes, error) {
  return formatBytes(bytes) + (error && bytes !== null ? ` ± ${formatBytes(error)}` : '');
}

/** A program frees most of its memory as it ends, so one that has ended leads with its peaks.
 * @param {Process} process */
function keyFigures(process) {
  const ended = hasEnded(process);
  const when = `at ${ended ? 'the end' : formatSeconds(process.time_s)}`;
  /** @param {string} name @param {string} now @param {string} peak @param {string} meaning
   * @returns {Tile} */
  const level = (name, now, peak, meaning) => ended && peak !== ABSENT
    ? [`Peak ${name}`, peak, `${meaning}; ${now} ${when}`]
    : [`${capitalised(name)} ${when}`, now, `${meaning}; peak ${peak}`];
  const estimated = process.peak_balance_error_bytes !== null;
  const name = (estimated ? 'estimated ' : '') +
    (isSinceAttach(process) ? 'net since attach' : 'balance');
  const { heaps, runtime, peak_unreserved_time_s: unreservedS } = process;
  return tiles([
    level(name, withError(process.balance_bytes, process.balance_error_bytes),
      withError(process.peak_balance_bytes, process.shown_peak_error_bytes),
      'asked for and not freed'),
    [`Allocator in use at ${formatSeconds(heaps.length ? heaps[0].time_s : process.time_s)}`,
      formatBytes(process.allocator_bytes), 'rounded sizes, with caches'],
    level('RSS', formatBytes(process.rss_bytes), formatBytes(process.peak_rss_bytes), 'in RAM'),
    ['Cgroup limit', formatBytes(process.cgroup_limit_bytes), 'shared with its cgroup'],
    [`Reserved ${when}`, formatBytes(process.reserved_bytes), 'in all pools'],
    ['Peak unreserved', formatBytes(process.peak_unreserved_bytes),
      `at ${formatSeconds(Number(unreservedS))}`],
    ['Peak room above -Xmx', runtime ? formatBytes(runtime.room_bytes) : null,
      'RSS outside the Java heap and the pools'],
    ['Allocations', formatCount(process.allocs), `${formatBytes(process.allocated_bytes)} in all`],
  ]);
}

/** @param {string} tag of its heading @param {Process} process */
function answerSection(tag, process) {
  const episode = mainEpisode(process);
  const notices = [viewedRun().caveat, ...process.warnings];
  return element('section.answer',
    element('div', leadingBadge(process, episode ? episode.verdict
      : process.problem || process.verdict),
      episode && ' earlier · ', ' ', element('span.muted', process.title)),
    ...(episode ? episodeParts(tag, process, episode) : verdictParts(tag, process)),
    earlierFindings(process, episode),
    ...notices.map(notice => notice && element('p.notice', notice)),
    keyFigures(process),
    missingList(process),
    process.cmdline && element('details', element('summary.small', 'Command line'),
      element('p.code', process.cmdline)));
}

