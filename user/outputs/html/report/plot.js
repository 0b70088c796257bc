// One chart over dygraphs, with a legend of our own. All charts share zoom and cursor.

/** @typedef {object} Line
 * @property {string} label
 * @property {string} colour
 * @property {Figure[] | undefined} values left out if it was never measured
 * @property {boolean} [dashed]
 * @property {boolean} [thin]
 * @property {boolean} [filled]
 * @property {boolean} [unplotted] only named in the legend
 */

/** @typedef {object} PlotSpec
 * @property {string} name
 * @property {Line[]} lines
 * @property {number} height
 * @property {boolean} [counts] rather than bytes
 * @property {string} [suffix] of a value
 * @property {(canvas: CanvasRenderingContext2D, area: Area, graph: Dygraph) => void} [underlay]
 * @property {(row: number, reachS: number) => void} [hover] is told how long a fingertip is wide
 * @property {Child} [above] goes between the legend and the chart
 */

/** @typedef {object} Plot
 * @property {string} name
 * @property {Dygraph} graph
 * @property {HTMLElement} surface lies over the chart, and takes the pointer and the keys
 * @property {number[]} times
 * @property {Line[]} drawn
 * @property {number} row that the legend shows
 * @property {(row: number) => void} show
 */

/** @type {Plot[]} */
const plots = [];

const AXIS_WIDTH = 68;
const FINGERTIP_PIXELS = 14;
const TIME_STEPS_S = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 14400, 43200];

/** @param {number} least */
function decimalStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * ([1, 2, 5].find(factor => factor * power >= least) || 10);
}

/** A ticker for dygraphs, with a tick about every `spacing` pixels.
 * @param {number} spacing @param {(least: number) => number} stepOf
 * @param {(value: number, step: number) => string} label */
function ticker(spacing, stepOf, label) {
  return (/** @type {number} */ low, /** @type {number} */ high, /** @type {number} */ pixels) => {
    const step = stepOf((high - low) / Math.max(pixels / spacing, 2));
    const ticks = [];
    for (let i = Math.ceil(low / step); i * step <= high && ticks.length < 50; i++) {
      ticks.push({ v: i * step, label: label(i * step, step) });
    }
    return ticks;
  };
}

/** Labels under a minute are short, so a phone has room for more of them.
 * @param {number} low @param {number} high @param {number} pixels */
function timeTicker(low, high, pixels) {
  return ticker(high < 60 && pixels < 400 ? 56 : 110, least => least < 1
    ? decimalStep(Math.max(least, 1e-6))
    : TIME_STEPS_S.find(step => step >= least) || 86400 * decimalStep(least / 86400),
  formatSeconds)(low, high, pixels);
}

const bytesTicker = ticker(34, least => 2 ** Math.ceil(Math.log2(Math.max(least, 1))),
  bytes => bytes ? formatBytes(bytes).replace(/\.0+ /, ' ') : '0');
const countTicker = ticker(34, least => decimalStep(Math.max(least, 1)), count =>
  count >= 1e6 ? `${count / 1e6} M` : count >= 1e3 ? `${count / 1e3} k` : String(count));

/** @param {Child} swatch @param {string} label */
function legendEntry(swatch, label) {
  const value = element('b');
  return { value, node: withMeaning(element('span', swatch, label, value), label) };
}

/** @param {number[]} times in order @param {number} timeS */
function nearestRow(times, timeS) {
  const after = times.findIndex(time => time >= timeS);
  if (after < 1) return after ? times.length - 1 : 0;
  return times[after] - timeS <= timeS - times[after - 1] ? after : after - 1;
}

/** @param {number[]} times @returns {Span} */
function wholeRange(times) {
  return [times[0], Math.max(times[times.length - 1], times[0] + 0.01)];
}

/** @param {Span | null} range null shows everything */
function zoomPlots(range) {
  for (const { graph, times } of plots) {
    graph.updateOptions({ dateWindow: range || wholeRange(times) });
  }
  pointPlots(null);
}

/** With no time, each legend shows the last reading in view.
 * @param {number | null} timeS */
function pointPlots(timeS) {
  for (const plot of plots) {
    plot.row = nearestRow(plot.times, timeS === null ? plot.graph.xAxisRange()[1] : timeS);
    if (timeS === null) plot.graph.clearSelection();
    else plot.graph.setSelection(plot.row);
    plot.show(plot.row);
  }
}

/** The mean step between the values in view, which a legend must be able to show.
 * @param {Figure[]} values @param {number[]} times @param {Span} range */
function stepInView(values, times, [startS, endS]) {
  const seen = values.filter((value, row) =>
    value !== null && times[row] >= startS && times[row] <= endS).map(Number);
  const step = (Math.max(...seen) - Math.min(...seen)) / Math.min(seen.length - 1, 100);
  return step > 0 ? step : undefined;
}

/** dygraphs writes labels as HTML, so it is never given a name.
 * @param {Line[]} lines */
function colourOptions(lines) {
  return {
    series: Object.fromEntries(lines.map((line, i) => [`s${i}`, {
      color: colour(line.colour),
      strokeWidth: line.dashed || line.thin ? 1.1 : 1.8,
      strokePattern: line.dashed ? [3, 3] : null,
      fillGraph: Boolean(line.filled),
    }])),
    axisLineColor: colour('edge'),
    gridLineColor: colour('grid'),
  };
}

/** A canvas takes new colours only when it is drawn again. */
function recolourPlots() {
  for (const { graph, drawn } of plots) graph.updateOptions(colourOptions(drawn));
}

/** @param {number[]} times @param {PlotSpec} spec @param {Line[]} lines */
function graphOptions(times, spec, lines) {
  return {
    ...colourOptions(lines),
    labels: ['time', ...lines.map((line, i) => `s${i}`)],
    legend: 'never',
    showLabelsOnHighlight: false,
    dateWindow: viewedRange() || wholeRange(times),
    includeZero: true,
    rightGap: 4,
    pointSize: 2,
    gridLineWidth: 1,
    axes: {
      x: { ticker: timeTicker, drawGrid: false, axisLabelWidth: 100 },
      y: { ticker: spec.counts ? countTicker : bytesTicker, axisLabelWidth: AXIS_WIDTH },
    },
    interactionModel: {},
    underlayCallback: spec.underlay,
  };
}

/** @param {Line[]} lines @param {number[]} times @param {PlotSpec} spec */
function plotLegend(lines, times, spec) {
  const clock = element('span.muted');
  const entries = lines.map(line => legendEntry(!line.unplotted &&
    painted(`span.swatch.line${line.dashed ? '.dashed' : ''}`, line.colour), line.label));
  /** Returns the same as one phrase, for a screen reader.
   * @param {number} row @param {Span} range */
  const show = (row, range) => {
    const stepS = Math.min(stepInView(times, times, range) || 0.1, 1);
    clock.textContent = `at ${formatSeconds(times[row], stepS)}`;
    return [clock.textContent, ...lines.map(({ label, values = [] }, i) => {
      const text = spec.counts ? formatCount(values[row])
        : formatBytes(values[row], viewedRange() ? stepInView(values, times, range) : undefined);
      entries[i].value.textContent = text + (values[row] === null ? '' : spec.suffix || '');
      return `${label} ${text}`;
    })].join(', ');
  };
  return { show, node: element('div.legend', ...entries.map(({ node }) => node), clock) };
}

/** Appends a chart, unless none of its lines was measured. The parent must be in the report.
 * @param {HTMLElement} parent @param {number[]} times @param {PlotSpec} spec */
function addPlot(parent, times, spec) {
  const lines = spec.lines.filter(line => line.values);
  const drawn = lines.filter(line => !line.unplotted);
  if (!drawn.length) return false;

  const legend = plotLegend(lines, times, spec);
  const canvas = element('div.canvas');
  const [firstS, lastS] = wholeRange(times).map(String);
  const surface = withAttributes(element('div.surface'), { tabindex: '0', role: 'slider',
    'aria-label': `Chart of ${drawn.map(({ label }) => label).join(', ')}. The arrows move in ` +
      'time, plus and minus zoom, and 0 shows all.',
    'aria-valuemin': firstS, 'aria-valuemax': lastS });
  canvas.style.height = `${spec.height}px`;
  parent.append(element('div.plot', legend.node, spec.above || null,
    element('div.stage', canvas, surface)));

  const rows = times.map((time, row) => [time, ...drawn.map(({ values = [] }) => values[row])]);
  const graph = new Dygraph(canvas, rows, graphOptions(times, spec, drawn));
  /** @param {number} row */
  const show = row => {
    withAttributes(surface, { 'aria-valuenow': String(times[row]),
      'aria-valuetext': legend.show(row, graph.xAxisRange()) });
    if (spec.hover) spec.hover(row, graph.toDataXCoord(FINGERTIP_PIXELS) - graph.toDataXCoord(0));
  };
  const row = nearestRow(times, graph.xAxisRange()[1]);
  const plot = { name: spec.name, graph, surface, times, drawn, row, show };
  plots.push(plot);
  addGestures(plot);
  show(row);
  return true;
}

/** @param {HTMLElement} parent whose charts are about to go */
function removePlots(parent) {
  for (const plot of plots.filter(({ surface }) => parent.contains(surface))) {
    plot.graph.destroy();
    plots.splice(plots.indexOf(plot), 1);
  }
}

