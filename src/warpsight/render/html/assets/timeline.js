// SMs or schedulers against time on a canvas, with phases and whole-GPU series on the same axis.

const GUTTER = 64;
const AXIS_PX = 30;
const PHASE_PX = 26;
const SERIES_PX = 42;
const MOST_COLUMNS = 260;
const [NO_WARP, SPARSE, DROPPED] = [253, 254, 255];
// Viridis, and the palette of Okabe and Ito: both hold up under colour blindness.
const RAMP = [[68, 1, 84], [65, 68, 135], [42, 120, 142], [34, 168, 132], [122, 209, 81], [253, 231, 37]];
const CATEGORIES = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442"];
const OTHER = "#8a8f99";

const SHADES = Array.from({ length: 101 }, (_, step) => {
  const at = (step / 100) * (RAMP.length - 1);
  const [low, high] = [RAMP[Math.floor(at)], RAMP[Math.ceil(at)]];
  return `rgb(${low.map((part, channel) => Math.round(part + (high[channel] - part) * (at % 1)))})`;
});

function timeLabel(ns, span) {
  const [scale, unit] = [[1e9, "s"], [1e6, "ms"], [1e3, "µs"]].find(([least]) => span >= least) ?? [1, "ns"];
  return `${Number((ns / scale).toPrecision(5))} ${unit}`;
}

/** The position of the interval between `edges` that holds `time`, or -1. */
const intervalAt = (edges, time) => (time < edges[0] ? -1 : Math.max(edges.findIndex((edge) => edge > time) - 1, -1));

drawers.timeline = ({ window: whole, maps, shadings, reasons, phases, series, by, show }) => {
  for (const level of maps.flatMap((map) => map.levels)) {
    for (const name of ["issue", "warps", "stall"]) if (typeof level[name] === "string") level[name] = bytesOf(level[name]);
  }
  const tallest = Math.max(0, ...maps.map((map) => map.rows.length));
  const mapHeight = tallest && clamp(tallest, 240, 600);
  const stripsTop = mapHeight + AXIS_PX + (phases.length ? PHASE_PX : 0);
  const height = stripsTop + series.length * SERIES_PX;
  // `rows` are shares of the map's height, so a zoom survives the switch between SMs and schedulers.
  const state = { by, show, time: whole, rows: [0, 1], cursor: null };
  const canvas = h("canvas", { onrepaint: () => paint() });
  const cursor = h("div.cursor", { hidden: true });
  const band = h("div.band", { hidden: true });
  const key = h("div.legend");
  const spoken = h("div.spoken", { "aria-live": "polite" });
  let dragged = null;

  const plotWidth = () => stage.clientWidth - GUTTER - 8;
  const xOf = (time) => GUTTER + ((time - state.time[0]) / (state.time[1] - state.time[0])) * plotWidth();
  const timeAt = (x) => state.time[0] + clamp((x - GUTTER) / plotWidth(), 0, 1) * (state.time[1] - state.time[0]);
  const isZoomed = () => state.time[1] - state.time[0] < whole[1] - whole[0] || state.rows[1] - state.rows[0] < 1;

  /** The rows in view, and the finest level whose cells are still wide enough to see. */
  function inView() {
    const map = maps[state.by];
    const part = (state.time[1] - state.time[0]) / (whole[1] - whole[0]);
    const level = map.levels.findLast((one) => (one.edges.length - 1) * part <= MOST_COLUMNS) ?? map.levels[0];
    const first = Math.floor(state.rows[0] * map.rows.length + 1e-6);
    const last = Math.max(Math.ceil(state.rows[1] * map.rows.length - 1e-6), first + 1);
    return { map, level, first, last, columns: level.edges.length - 1, yOf: (row) => ((row - first) / (last - first)) * mapHeight };
  }

  function paint() {
    if (!stage.clientWidth) return;
    const ratio = devicePixelRatio;
    Object.assign(canvas, { width: Math.round(stage.clientWidth * ratio), height: Math.round(height * ratio) });
    const style = getComputedStyle(stage);
    const ink = (name) => style.getPropertyValue(`--${name}`);
    const pen = canvas.getContext("2d");
    const [left, right] = [GUTTER, GUTTER + plotWidth()];
    const snap = (position) => Math.round(position * ratio) / ratio;
    const [start, scale] = [state.time[0], (right - left) / (state.time[1] - state.time[0])];
    const x = (time) => snap(clamp(left + (time - start) * scale, left, right));
    const fill = (colour, x0, y0, x1, y1) => {
      pen.fillStyle = colour;
      pen.fillRect(x0, y0, x1 - x0, y1 - y0);
    };
    const write = (content, at, y, align, colour = ink("dim")) => {
      Object.assign(pen, { fillStyle: colour, textAlign: align });
      pen.fillText(content, at, y);
    };
    pen.scale(ratio, ratio);
    Object.assign(pen, { font: `11.5px ${ink("sans")}`, textBaseline: "middle" });
    const tools = { ink, x, snap, fill, write, left, right };
    if (maps.length) paintMap(tools);
    paintAxis(tools);
    paintStrips(tools);
    reset.disabled = !isZoomed();
  }

  function paintMap({ ink, x, snap, fill, write, left, right }) {
    const { map, level, first, last, columns, yOf } = inView();
    const shading = shadings[state.show].key;
    const top = shading === "issue" ? map.scale : 100;
    const special = { [SPARSE]: ink("grey"), [DROPPED]: "#e5484d" };
    const colourOf = (value) =>
      special[value] ?? (shading === "stall" ? (CATEGORIES[value] ?? OTHER) : SHADES[Math.min(Math.round((100 * value) / top), 100)]);
    const xs = level.edges.map(x);
    const seen = new Set();
    fill(ink("sunken"), left, 0, right, mapHeight);
    for (let row = first; row < last; row++) {
      const [y0, y1] = [snap(yOf(row)), snap(yOf(row + 1))];
      for (let column = 0; column < columns; column++) {
        if (xs[column] === xs[column + 1]) continue;
        const value = level[shading][row * columns + column];
        seen.add(value);
        if (value !== NO_WARP) fill(colourOf(value), xs[column], y0, xs[column + 1], y1);
      }
    }
    const every = 2 ** Math.max(Math.ceil(Math.log2(24 / yOf(first + 1))), 0);
    for (let row = Math.ceil(first / every) * every; row < last; row += every) {
      write(map.rows[row], left - 8, Math.max(yOf(row + 0.5), 7), "right");
    }
    const swatch = (background, label) => h("span", null, h("i", { style: { background, outline: "1px solid var(--line)" } }), label);
    const ramp = h("i.ramp", { style: { background: `linear-gradient(to right, ${RAMP.map((one) => `rgb(${one})`)})` } });
    const named = reasons.slice(0, CATEGORIES.length).map((reason, at) => seen.has(at) && swatch(CATEGORIES[at], reason));
    const unnamed = [...seen].some((value) => value >= CATEGORIES.length && value < NO_WARP);
    key.replaceChildren();
    dress(key, null, [
      shading === "stall" ? [named, unnamed && swatch(OTHER, "other")] : h("span", null, "0", ramp, `${top}% ${shadings[state.show].unit}`),
      seen.has(NO_WARP) && swatch(ink("sunken"), "no warp"),
      seen.has(SPARSE) && swatch(special[SPARSE], "too few samples"),
      seen.has(DROPPED) && swatch(special[DROPPED], "samples dropped"),
      h("span", null, `${level.step} a cell`),
    ]);
  }

  function paintAxis({ ink, x, fill, write, left, right }) {
    const [start, end] = state.time;
    const least = ((end - start) * 90) / (right - left);
    const power = 10 ** Math.floor(Math.log10(least));
    const step = power * [1, 2, 5, 10].find((factor) => power * factor >= least);
    for (let multiple = Math.ceil(start / step); multiple * step <= end; multiple++) {
      const at = x(multiple * step);
      fill(ink("grey"), at, mapHeight, at + 1, mapHeight + 5);
      write(timeLabel(multiple * step, end), at, mapHeight + 15, at > right - 24 ? "right" : "center");
    }
  }

  function paintStrips({ ink, x, fill, write, left, right }) {
    const phaseTop = mapHeight + AXIS_PX;
    if (phases.length) write("Phase", left - 8, phaseTop + 9, "right");
    phases.forEach(({ label, spans }, at) => {
      for (const [start, end] of spans.map((span) => span.map(x))) {
        if (end > start) fill(`${CATEGORIES[at]}66`, start, phaseTop, Math.max(end - 1, start + 1), phaseTop + 18);
        if (end - start > 14) write(label, (start + end) / 2, phaseTop + 9.5, "center", ink("ink"));
      }
    });
    series.forEach(({ label, edges, heights }, at) => {
      const [top, floor] = [stripsTop + at * SERIES_PX, stripsTop + (at + 1) * SERIES_PX - 6];
      write(label, left - 8, (top + floor) / 2, "right");
      fill(ink("sunken"), left, top, right, floor);
      heights.forEach((share, step) => {
        if (!share) return;
        const [x0, x1, y] = [x(edges[step]), x(edges[step + 1]), floor - Math.max(share * (floor - top), 1)];
        fill(ink("blue-soft"), x0, y, x1, floor);
        fill(ink("blue"), x0, y, x1, Math.min(y + 1.5, floor));
      });
    });
  }

  /** Describes the moment `time`, and the map's cell in `row` if there is one. */
  function point(time, row) {
    const lines = [];
    let box = [xOf(time), 0, 0, height];
    const view = row === null ? null : inView();
    const column = view ? intervalAt(view.level.edges, time) : -1;
    if (column >= 0) {
      const { map, level, columns, yOf } = view;
      const [start, end, at] = [level.edges[column], level.edges[column + 1], row * columns + column];
      const unknown = { [NO_WARP]: "No warp", [SPARSE]: "Too few samples to tell", [DROPPED]: "Samples were dropped" };
      lines.push(`${map.names[row]}, ${timeLabel(start, end)} to ${timeLabel(end, end)}`);
      lines.push(unknown[level.issue[at]] ?? `Issuing on ${level.issue[at]}% of cycles`);
      if (level.stall[at] < NO_WARP) lines.push(`Commonest state: ${reasons[level.stall[at]]}`);
      if (level.warps[at] < NO_WARP) lines.push(`Warps resident for ${level.warps[at]}% of the time`);
      const [x0, x1] = [start, end].map((edge) => clamp(xOf(edge), GUTTER, GUTTER + plotWidth()));
      box = [x0, yOf(row), x1 - x0, yOf(row + 1) - yOf(row)];
    } else {
      lines.push(timeLabel(Math.round(time), time));
      const phase = phases.find(({ spans }) => spans.some(([start, end]) => start <= time && time < end));
      if (phase) lines.push(`Phase ${phase.label}`);
      for (const { label, edges, values, unit } of series) {
        const value = values[intervalAt(edges, time)] ?? null;
        lines.push(`${label}: ${value === null ? "not sampled" : value + unit}`);
      }
    }
    state.cursor = { time, row };
    place(cursor, ...box);
    return lines;
  }

  function place(element, left, top, width, depth) {
    element.hidden = false;
    Object.assign(element.style, { left: `${left}px`, top: `${top}px`, width: `${width}px`, height: `${depth}px` });
  }

  function leave() {
    cursor.hidden = true;
    tip.hide();
  }

  function change(next) {
    Object.assign(state, next);
    leave();
    paint();
  }

  /** A stretch of `length` from `start`, moved and cut to lie within `bounds`. */
  function within([low, high], start, length) {
    if (length >= high - low) return [low, high];
    const from = clamp(start, low, high - length);
    return [from, from + length];
  }

  function zoom(factor, about = (state.time[0] + state.time[1]) / 2) {
    const old = state.time[1] - state.time[0];
    const length = Math.max(old * factor, (whole[1] - whole[0]) / 500);
    const depth = (state.rows[1] - state.rows[0]) * Math.max(factor, 1);
    const rows = within([0, 1], (state.rows[0] + state.rows[1] - depth) / 2, depth);
    change({ time: within(whole, about - ((about - state.time[0]) * length) / old, length), rows });
  }

  const zoomOut = () => change({ time: whole, rows: [0, 1] });
  const positionOf = ({ clientX, clientY }) => {
    const { left, top } = stage.getBoundingClientRect();
    return [clamp(clientX - left, GUTTER, GUTTER + plotWidth() - 0.01), clamp(clientY - top, 0, height)];
  };

  function rowAt(y) {
    if (y >= mapHeight) return null;
    const { first, last } = inView();
    return first + Math.floor((y / mapHeight) * (last - first));
  }

  /** A nearly level drag takes all the rows. */
  function selection(event) {
    const [[x0, y0], [x1, y1]] = [dragged, positionOf(event)];
    const level = Math.abs(y1 - y0) < 12 || Math.min(y0, y1) >= mapHeight;
    const [top, bottom] = level ? [0, height] : [Math.min(y0, y1), Math.min(Math.max(y0, y1), mapHeight - 0.01)];
    return { left: Math.min(x0, x1), right: Math.max(x0, x1), top, bottom, level };
  }

  function onpointerdown(event) {
    if (event.button) return;
    dragged = positionOf(event);
    stage.setPointerCapture(event.pointerId);
  }

  function onpointermove(event) {
    const [x, y] = positionOf(event);
    if (!dragged) return tip.show(point(timeAt(x), rowAt(y)), event.clientX, event.clientY);
    const { left, right, top, bottom } = selection(event);
    leave();
    place(band, left, top, right - left, bottom - top);
  }

  function endDrag() {
    dragged = null;
    band.hidden = true;
  }

  function onpointerup(event) {
    if (!dragged) return;
    const { left, right, top, bottom, level } = selection(event);
    endDrag();
    if (right - left < 6) return;
    const count = maps[state.by]?.rows.length;
    const length = Math.max(timeAt(right) - timeAt(left), (whole[1] - whole[0]) / 500);
    change({ time: within(whole, timeAt(left), length), rows: level ? state.rows : [rowAt(top) / count, (rowAt(bottom) + 1) / count] });
  }

  function onwheel(event) {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    zoom(event.deltaY > 0 ? 1.25 : 0.8, timeAt(positionOf(event)[0]));
  }

  function onkeydown(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const factor = { "+": 0.5, "=": 0.5, "-": 2 }[event.key];
    const move = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[event.key];
    if (factor) zoom(factor, state.cursor?.time);
    else if (event.key === "0") zoomOut();
    else if (move) walk(...move.map((step) => step * (event.shiftKey ? 10 : 1)));
    else return;
    event.preventDefault();
  }

  /** Moves the cursor by cells, and the view with it. */
  function walk(across, down) {
    const view = maps.length ? inView() : null;
    const [start, end] = state.time;
    const step = view ? (whole[1] - whole[0]) / view.columns : (end - start) / 100;
    const time = clamp((state.cursor?.time ?? start + step / 2) + across * step, whole[0], whole[1] - step / 2);
    const row = view && clamp((state.cursor?.row ?? view.first) + down, 0, view.map.rows.length - 1);
    if (time < start || time >= end) change({ time: within(whole, time - (end - start) / 2, end - start) });
    if (view && (row < view.first || row >= view.last)) {
      const depth = state.rows[1] - state.rows[0];
      change({ rows: within([0, 1], (row + 0.5) / view.map.rows.length - depth / 2, depth) });
    }
    const lines = point(time, row);
    const { right, top } = cursor.getBoundingClientRect();
    tip.show(lines, right, top);
    spoken.textContent = lines.join(". ");
  }

  const button = (label, onclick) => h("button.button", { type: "button", onclick }, label);
  const reset = button("Reset", zoomOut);
  const stage = h("div.stage", {
    style: { height: `${height}px` }, tabindex: 0, role: "application",
    "aria-label": "Timeline. Arrow keys move, plus and minus zoom, zero resets.",
    onpointerdown, onpointermove, onpointerup, onpointercancel: endDrag, onpointerleave: leave, onblur: leave,
    ondblclick: zoomOut, onwheel, onkeydown,
  }, canvas, cursor, band);
  new ResizeObserver(paint).observe(stage);
  return h("div.stack.timeline", null,
    h("div.toolbar", null,
      maps.length > 0 && [
        switcher("Rows", maps.map((map) => map.label), by, (at) => change({ by: at, cursor: null })),
        switcher("Colour", shadings.map((one) => one.label), show, (at) => change({ show: at })),
      ],
      h("span.dim.spacer", null, "Drag to zoom."),
      button("Zoom in", () => zoom(0.5)), button("Zoom out", () => zoom(2)), reset),
    maps.length > 0 && key, stage, spoken);
};
