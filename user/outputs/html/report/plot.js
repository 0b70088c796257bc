// One chart over dygraphs, with a legend of our own. A process's charts share zoom and cursor.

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
 * @property {(timeS: number) => void} [hover]
 * @property {Child} [above] goes between the legend and the chart
 */

/** @typedef {object} Plot
 * @property {string} name
 * @property {Dygraph} graph
 * @property {(row: number | null) => void} show
 */

/** @type {Plot[]} */
const plots = [];

const AXIS_WIDTH = 68;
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

const timeTicker = ticker(110, least => least < 1 ? decimalStep(Math.max(least, 1e-6))
  : TIME_STEPS_S.find(step => step >= least) || 86400 * decimalStep(least / 86400), formatSeconds);
const bytesTicker = ticker(34, least => 2 ** Math.ceil(Math.log2(Math.max(least, 1))),
  bytes => bytes ? formatBytes(bytes).replace(/\.0+ /, ' ') : '0');
const countTicker = ticker(34, least => decimalStep(Math.max(least, 1)), count =>
  count >= 1e6 ? `${count / 1e6} M` : count >= 1e3 ? `${count / 1e3} k` : String(count));

/** @param {Child} swatch @param {string} label */
function legendEntry(swatch, label) {
  const value = element('b');
  return { value, node: element('span', swatch, label, value) };
}

/** @param {[number, number]} range */
function zoomPlots(range) {
  for (const { graph } of plots) {
    if (String(graph.xAxisRange()) !== String(range)) graph.updateOptions({ dateWindow: range });
  }
}

/** @param {number | null} row */
function pointPlots(row) {
  for (const { graph, show } of plots) {
    if (row === null) graph.clearSelection();
    else graph.setSelection(row);
    show(row);
  }
}

/** @param {Process} process @returns {[number, number]} */
function wholeRange({ timeline: { times } }) {
  return [times[0], Math.max(times[times.length - 1], times[0] + 0.01)];
}

/** @param {Process} process @param {PlotSpec} spec @param {Line[]} lines */
function graphOptions(process, spec, lines) {
  const whole = wholeRange(process);
  // dygraphs writes labels as HTML, so it is never given a name.
  const labels = lines.map((line, i) => `s${i}`);
  return {
    labels: ['time', ...labels],
    series: Object.fromEntries(lines.map((line, i) => [labels[i], {
      color: colour(line.colour),
      strokeWidth: line.dashed || line.thin ? 1.1 : 1.8,
      strokePattern: line.dashed ? [3, 3] : null,
      fillGraph: Boolean(line.filled),
    }])),
    legend: 'never',
    showLabelsOnHighlight: false,
    dateWindow: whole,
    includeZero: true,
    rightGap: 4,
    panEdgeFraction: 1e-9,
    pointSize: 2,
    axisLineColor: colour('edge'),
    gridLineColor: colour('grid'),
    gridLineWidth: 1,
    axes: {
      x: { ticker: timeTicker, drawGrid: false, axisLabelWidth: 100 },
      y: { ticker: spec.counts ? countTicker : bytesTicker, axisLabelWidth: AXIS_WIDTH },
    },
    interactionModel: {
      ...Dygraph.defaultInteractionModel,
      dblclick: () => zoomPlots(whole),
    },
    underlayCallback: spec.underlay,
    highlightCallback: (/** @type {unknown[]} */ ...args) => pointPlots(Number(args[3])),
    unhighlightCallback: () => pointPlots(null),
    drawCallback: (/** @type {Dygraph} */ graph, /** @type {boolean} */ first) => {
      if (!first) zoomPlots(graph.xAxisRange());
    },
  };
}

/** Appends a chart, unless none of its lines was measured. The parent must be in the report.
 * @param {HTMLElement} parent @param {Process} process @param {PlotSpec} spec */
function addPlot(parent, process, spec) {
  const { times } = process.timeline;
  const lines = spec.lines.filter(line => line.values);
  const drawn = lines.filter(line => !line.unplotted);
  if (!drawn.length) return;

  const format = spec.counts ? formatCount : formatBytes;
  const valueOf = (/** @type {Line} */ line, /** @type {number} */ row) =>
    /** @type {Figure[]} */ (line.values)[row];
  const clock = element('span.muted');
  const entries = lines.map(line => legendEntry(
    painted(`span.swatch.line${line.dashed ? '.dashed' : ''}`, line.colour), line.label));
  const canvas = element('div.canvas');
  canvas.style.height = `${spec.height}px`;
  const legend = element('div.legend', ...entries.map(({ node }) => node), clock);
  parent.append(element('div.plot', legend, spec.above || null, canvas));

  /** With no row, it shows the last.
   * @param {number | null} pointed */
  const show = pointed => {
    const row = pointed === null ? times.length - 1 : pointed;
    clock.textContent = `at ${formatSeconds(times[row])}`;
    entries.forEach(({ value }, i) => {
      const figure = valueOf(lines[i], row);
      value.textContent = format(figure) + (figure === null ? '' : spec.suffix || '');
    });
    if (spec.hover) spec.hover(times[row]);
  };
  const rows = times.map((time, row) => [time, ...drawn.map(line => valueOf(line, row))]);
  const graph = new Dygraph(canvas, rows, graphOptions(process, spec, drawn));
  plots.push({ name: spec.name, graph, show });
  show(null);
}

function removePlots() {
  for (const { graph } of plots.splice(0)) graph.destroy();
}

