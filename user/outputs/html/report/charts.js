// A process's charts: memory over the ledger's areas, its pools, and its rate of allocation.

/** A limit further above the data than this would flatten it, and is only named. */
const NEAR_LIMIT = 2;

/** @param {string} label @param {Figure} limit @param {(Figure[] | undefined)[]} under
 * @param {number} reach how far above them it is still drawn @returns {Line} */
function limitLine(label, limit, under, reach) {
  const measured = /** @type {Figure[][]} */ (under.filter(values => values));
  const top = Math.max(...measured.map(values => Math.max(...values.map(Number))));
  const unplotted = Number(limit) > reach * top;
  return {
    label: label + (unplotted ? ' (off the chart)' : ''),
    colour: 'limit',
    dashed: true,
    unplotted,
    values: limit && measured.length ? measured[0].map(() => limit) : undefined,
  };
}

/** Each area reaches down to zero and lies over the taller ones, so no seam shows between them.
 * @param {CanvasRenderingContext2D} canvas @param {Area} area @param {Dygraph} graph
 * @param {Layers[]} all @param {LayerName[]} names */
function drawLayers(canvas, area, graph, all, names) {
  const floor = graph.toDomYCoord(0);
  canvas.save();
  canvas.beginPath();
  canvas.rect(area.x, area.y, area.w, area.h);
  canvas.clip();
  for (let layer = names.length - 1; layer >= 0; layer--) {
    if (!all.some(({ bytes }) => bytes[layer])) continue;
    canvas.fillStyle = colour(names[layer].key);
    canvas.beginPath();
    all.forEach(({ time_s: time, follows, bytes }, i) => {
      const x = graph.toDomXCoord(time);
      const y = graph.toDomYCoord(bytes.slice(0, layer + 1).map(Number).reduce((a, b) => a + b));
      if (!follows) canvas.moveTo(x, floor);
      canvas.lineTo(x, y);
      if (i + 1 < all.length && all[i + 1].follows) return;
      if (!follows) canvas.lineTo(x + 4, y);
      canvas.lineTo(follows ? x : x + 4, floor);
    });
    canvas.fill();
  }
  canvas.fillStyle = colour('muted');
  for (const { time_s: time, measured } of all) {
    if (measured) canvas.fillRect(graph.toDomXCoord(time), floor - 5, 1, 5);
  }
  canvas.restore();
}

/** @param {Annotation} note */
function flagLabel({ kind, text }) {
  return kind === 'mismatch' ? 'audit mismatch' : kind === 'exec' ? `exec ${text}` : text;
}

/** A rule for each annotation in view, and a flag in the strip above. Flags are placed from the
 * right, so that the end is always named; one with no room shrinks to a stub.
 * @param {CanvasRenderingContext2D} canvas @param {Area} area @param {Dygraph} graph
 * @param {Annotation[]} notes @param {HTMLElement} strip */
function drawAnnotations(canvas, area, graph, notes, strip) {
  const right = area.x + area.w;
  let free = right + 8;
  fill(strip);
  canvas.save();
  canvas.setLineDash([2, 3]);
  canvas.lineWidth = 1;
  canvas.font = `12px ${getComputedStyle(document.body).fontFamily}`;
  for (const note of [...notes].reverse()) {
    const x = graph.toDomXCoord(note.time_s);
    if (x < area.x - 1 || x > right + 1) continue;
    const alarming = note.kind === 'kill' || note.kind === 'mismatch';
    canvas.strokeStyle = colour(alarming ? 'limit' : 'muted');
    canvas.beginPath();
    canvas.moveTo(Math.floor(x) - 0.5, area.y);
    canvas.lineTo(Math.floor(x) - 0.5, area.y + area.h);
    canvas.stroke();

    const label = flagLabel(note);
    const width = Math.min(14 + canvas.measureText(label).width, 200);
    const left = Math.max(Math.min(x - width / 2, right - width, free - width - 4), 0);
    const fits = left + width >= x - 1 && left + width <= free;
    const flag = element(`span.flag.${note.kind}${fits ? '' : '.crowded'}`, fits && label);
    flag.title = `${formatSeconds(note.time_s)}: ${note.text}`;
    flag.style.left = `${fits ? left : x - 3}px`;
    if (fits) flag.style.width = `${width}px`;
    if (fits) free = left;
    strip.prepend(flag);
  }
  canvas.restore();
}

/** The rows that the areas show at a reading, made to add up to its RSS. The last is "not split".
 * @param {Layers[]} all @param {number} timeS @param {Figure} rss */
function layersAt(all, timeS, rss) {
  const nearest = all[nearestRow(all.map(({ time_s: time }) => time), timeS)];
  const sizes = nearest.bytes.map(bytes => timeS < all[0].time_s ? 0 : Math.max(Number(bytes), 0));
  const sum = sizes.reduce((a, b) => a + b);
  if (rss === null) return { sizes: sizes.map(() => null), exact: true };
  if (nearest.measured && nearest.time_s === timeS && sum === rss) return { sizes, exact: true };
  sizes[sizes.length - 1] += Math.max(rss - sum, 0);
  return { sizes: sizes.map(bytes => sum > rss ? bytes * rss / sum : bytes), exact: false };
}

/** The legend of the areas.
 * @param {Process} process */
function layersLegend({ layers: all, timeline: { times, curves } }) {
  const entries = report.layer_names
    .map(({ key, label }, i) => ({ i, key, ...legendEntry(painted('span.swatch', key), label) }))
    .filter(({ i, key }) => all.some(({ bytes }) => bytes[i] || key === 'unsplit'));
  /** @param {number} row */
  const show = row => {
    if (!all.length || !curves.rss_bytes) return;
    const { sizes, exact } = layersAt(all, times[row], curves.rss_bytes[row]);
    for (const { i, value } of entries) {
      value.textContent = (exact ? '' : '≈ ') + formatBytes(sizes[i]);
    }
  };
  return { show, node: element('div.legend.layers', ...entries.map(({ node }) => node)) };
}

/** @param {HTMLElement} parent @param {Process} process */
function addMemoryPlot(parent, process) {
  const { times, curves, balance_name: balanceName } = process.timeline;
  const legend = layersLegend(process);
  const strip = element('div.flags');
  const nearby = element('p.small.nearby');
  const notes = process.annotations.filter(({ kind }) => kind !== 'warning' && kind !== 'verdict');
  const added = addPlot(parent, times, {
    name: 'memory',
    height: innerWidth < 600 ? 240 : 340,
    lines: [
      { label: 'RSS', colour: 'rss', values: curves.rss_bytes },
      { label: (process.peak_balance_error_bytes === null ? '' : 'estimated ') + balanceName,
        colour: 'balance', values: curves.balance_bytes },
      { label: 'its peak', colour: 'balance', dashed: true, values: curves.peak_balance_bytes },
      { label: 'allocator in use', colour: 'allocator', values: curves.allocator_bytes },
      { label: 'reserved', colour: 'reserved', thin: true, values: curves.reserved_bytes },
      limitLine('cgroup limit', process.cgroup_limit_bytes, [curves.rss_bytes], NEAR_LIMIT),
    ],
    above: element('div', legend.node, strip),
    // A flag may be cut short or shrunk to a stub, so those near the cursor are also spelt out.
    hover: (row, reachS) => {
      legend.show(row);
      nearby.textContent = notes.filter(note => Math.abs(note.time_s - times[row]) <= reachS)
        .slice(-3).map(note => `${formatSeconds(note.time_s)}: ${flagLabel(note)}`).join(' · ');
    },
    underlay: (canvas, area, graph) => {
      drawLayers(canvas, area, graph, process.layers, report.layer_names);
      drawAnnotations(canvas, area, graph, notes, strip);
    },
  });
  parent.append(nearby, element('p.small', added ? chartNotes(process) : 'Nothing was measured.'));
}

/** What a reader must know to take the chart rightly.
 * @param {Process} process */
function chartNotes(process) {
  const { timeline, layers, omitted_annotations: omitted } = process;
  return sentences(
    process.peak_balance_error_bytes !== null && 'The balance is light mode’s estimate: ' +
      `± ${formatBytes(process.peak_balance_error_bytes)} at its peak.`,
    timeline.curves.allocator_bytes &&
      '“Allocator in use” is rounded sizes with thread caches, not what the program asked for.',
    timeline.balance_name !== 'balance' &&
      '“Net since attach” leaves out all that was allocated before.',
    layers.length && 'The areas split RSS. Each tick along their floor is a census; between ' +
      'those they are fitted to the lines, which “≈” marks.',
    timeline.bucket_s && `Each ${formatSeconds(timeline.bucket_s)} is thinned to its lowest and ` +
      'highest reading.',
    omitted && `${formatCount(omitted)} more marks and events are ${leftOut()}.`);
}

/** @param {HTMLElement} parent @param {Process} process */
function addPoolPlots(parent, process) {
  const { times, curves, pools, lacks_pools: lacksPools } = process.timeline;
  if (!curves.unreserved_bytes && !pools.length) return;
  const box = section('Pools', null, process.headroom && element('p', process.headroom));
  parent.append(box);
  addPlot(box, times, {
    name: 'unreserved',
    height: 160,
    lines: [{ label: 'balance − reserved', colour: 'balance', filled: true,
      values: curves.unreserved_bytes }],
  });
  for (const { name, values, limit_bytes: limit } of pools) {
    box.append(element('h3', name));
    addPlot(box, times, {
      name: 'pool',
      height: 130,
      lines: [
        { label: 'reserved', colour: 'reserved', filled: true, values },
        limitLine('limit', limit, [values], 50),
      ],
    });
  }
  if (lacksPools) box.append(element('p.small', `More pools are ${leftOut()}.`));
}

/** @param {HTMLElement} parent @param {Process} process */
function addRatePlots(parent, process) {
  const { times, curves: { allocs_per_s: calls, allocated_bytes_per_s: bytes } } = process.timeline;
  if (!calls && !bytes) return;
  const box = section('Allocation rate', null);
  const common = { height: 120, suffix: '/s' };
  parent.append(box);
  addPlot(box, times, { ...common, name: 'calls', counts: true,
    lines: [{ label: 'allocations', colour: 'balance', filled: true, values: calls }] });
  addPlot(box, times, { ...common, name: 'bytes',
    lines: [{ label: 'requested', colour: 'balance', filled: true, values: bytes }] });
}

/** @param {HTMLElement} parent @param {Process} process */
function addMemoryChart(parent, process) {
  const box = section(`Memory of ${process.comm}`, zoomButtons(process.timeline.times));
  parent.append(box);
  addMemoryPlot(box, process);
}

