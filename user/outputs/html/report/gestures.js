// Mouse, touch and keys on a chart. They only ever move in time: the sizes' axis follows by itself.

/** @typedef {{x: number, range: Span, pans: boolean}} Drag where it began */

const LEAST_DRAG_PIXELS = 6;
const LEAST_RANGE_S = 0.01;

/** Keeps a range inside the readings. One that covers them all is no range.
 * @param {number[]} times @param {Span} range @returns {Span | null} */
function rangeWithin(times, [startS, endS]) {
  const [firstS, lastS] = wholeRange(times);
  const widthS = Math.max(endS - startS, LEAST_RANGE_S);
  const fromS = Math.max(firstS, Math.min(startS, lastS - widthS));
  return widthS < lastS - firstS ? [fromS, fromS + widthS] : null;
}

/** @param {Span | null} range */
function setRange(range) {
  setView({ range: range && range.map(time => Number(time.toFixed(4))).join('_') });
  zoomPlots(viewedRange());
  showSites();
}

/** @param {number[]} times @param {number} factor by which the range widens
 * @param {number} [aboutS] the time that stays in place */
function zoomBy(times, factor, aboutS) {
  const [startS, endS] = viewedRange() || wholeRange(times);
  const fixedS = aboutS === undefined ? (startS + endS) / 2 : aboutS;
  setRange(rangeWithin(times,
    [fixedS - (fixedS - startS) * factor, fixedS + (endS - fixedS) * factor]));
}

/** @param {number[]} times @param {number} widths of the range, to the right */
function panBy(times, widths) {
  const [startS, endS] = viewedRange() || wholeRange(times);
  const shiftS = widths * (endS - startS);
  setRange(rangeWithin(times, [startS + shiftS, endS + shiftS]));
}

/** @param {number[]} times */
function zoomButtons(times) {
  const buttons = element('div.choices',
    button('Earlier', () => panBy(times, -0.5)), button('Zoom in', () => zoomBy(times, 0.5)),
    button('Zoom out', () => zoomBy(times, 2)), button('Later', () => panBy(times, 0.5)),
    button('Show all', () => setRange(null)));
  return element('div.tools',
    element('span.small.mouse', 'Drag to zoom, shift-drag to pan, double-click to reset'),
    oneTabStop(buttons, 'button'));
}

/** @param {Plot} plot @param {KeyboardEvent} event */
function pressKey(plot, event) {
  const { times, graph } = plot;
  const [startS, endS] = graph.xAxisRange();
  const firstRow = nearestRow(times, startS);
  const lastRow = nearestRow(times, endS);
  const stride = Math.ceil((lastRow - firstRow + 1) / 100);
  const pointedS = times[plot.row];
  const point = (/** @type {number} */ row) =>
    pointPlots(times[Math.max(firstRow, Math.min(row, lastRow))]);
  const zoom = (/** @type {number} */ factor) => {
    zoomBy(times, factor, pointedS);
    pointPlots(pointedS);
  };
  const move = (/** @type {number} */ way) =>
    event.shiftKey ? panBy(times, way / 4) : point(plot.row + way * stride);
  /** @type {Record<string, (() => void) | undefined>} */
  const actions = {
    ArrowLeft: () => move(-1), ArrowRight: () => move(1),
    Home: () => point(firstRow), End: () => point(lastRow),
    '+': () => zoom(0.5), '=': () => zoom(0.5), '-': () => zoom(2),
    0: () => setRange(null), Escape: () => setRange(null),
  };
  const action = actions[event.key];
  if (!action || event.altKey || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  action();
}

/** A finger only points, so that a swipe still scrolls the page.
 * @param {Plot} plot */
function addGestures(plot) {
  const { graph, surface, times } = plot;
  const band = element('div.dragged');
  const xOf = (/** @type {PointerEvent} */ event) =>
    event.clientX - surface.getBoundingClientRect().left;
  /** @type {Drag | null} */
  let drag = null;
  /** @param {number} x @param {Drag} from */
  const draggedRange = (x, from) => {
    const [startS, endS] = graph.xAxisRange();
    const [a, b] = [from.x, x].map(at => graph.toDataXCoord(at));
    return rangeWithin(times, from.pans ? [from.range[0] + a - b, from.range[1] + a - b]
      : [Math.max(Math.min(a, b), startS), Math.min(Math.max(a, b), endS)]);
  };
  const point = (/** @type {PointerEvent} */ event) =>
    pointPlots(Math.max(graph.toDataXCoord(xOf(event)), graph.xAxisRange()[0]));

  surface.addEventListener('pointerdown', event => {
    point(event);
    if (event.pointerType === 'touch' || event.button) return;
    drag = { x: xOf(event), range: graph.xAxisRange(), pans: event.shiftKey };
    surface.setPointerCapture(event.pointerId);
  });
  surface.addEventListener('pointermove', event => {
    const x = xOf(event);
    if (drag && drag.pans) zoomPlots(draggedRange(x, drag));
    else point(event);
    if (!drag || drag.pans) return;
    band.style.cssText = `left: ${Math.min(x, drag.x)}px; width: ${Math.abs(x - drag.x)}px`;
    surface.append(band);
  });
  surface.addEventListener('pointerup', event => {
    if (drag && (drag.pans || Math.abs(xOf(event) - drag.x) >= LEAST_DRAG_PIXELS)) {
      setRange(draggedRange(xOf(event), drag));
    }
  });
  surface.addEventListener('lostpointercapture', () => {
    drag = null;
    band.remove();
  });
  surface.addEventListener('pointerleave', event =>
    event.pointerType !== 'touch' && pointPlots(null));
  surface.addEventListener('dblclick', () => setRange(null));
  surface.addEventListener('keydown', event => pressKey(plot, event));
}

