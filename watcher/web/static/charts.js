// Draws each [data-chart] figure with uPlot, from the description that web/charts.py gives it.

const TOP = 24; // room for the alerts' numbers
const drawn = new Map(); // figure → { source, plot }
const color = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`).trim();

function number(value) {
  if (value === null) return "not finite";
  const size = Math.abs(value);
  if (size >= 1e9 || (size && size < 1e-3)) return value.toExponential(2);
  return value.toLocaleString("en", size >= 100 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 3 });
}

function tick(value) {
  const size = Math.abs(value);
  if (size >= 1e12 || (size && size < 1e-4)) return value.toExponential(1);
  return value.toLocaleString("en", { notation: size >= 1e4 ? "compact" : "standard", maximumSignificantDigits: 5 });
}

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

function swatch(style) {
  const [svg, path] = ["svg", "path"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  svg.setAttribute("class", `swatch ${style}`);
  path.setAttribute("d", "M0 4H26");
  svg.append(path);
  return svg;
}

function nearest(steps, step) {
  return steps.reduce((best, s, i) => (Math.abs(s - step) < Math.abs(steps[best] - step) ? i : best), 0);
}

// The legend, which is also the readout. Returns its swatches, and a function that shows a step.
function legend(caption, chart) {
  const swatches = chart.lines.map((line) => swatch(line.style));
  const values = chart.lines.map(() => element("b", ""));
  const where = element("span", "whole");
  const entries = chart.lines.map((line, i) => element("span", "", swatches[i], line.label, values[i]));
  caption.replaceChildren(...entries, where);

  function show(step, reach) {
    chart.lines.forEach((line, i) => {
      const at = step === null ? line.steps.length - 1 : nearest(line.steps, step);
      const isBeyond = step !== null && step > line.steps.at(-1) + reach;
      const elsewhere = step === null || line.steps[at] === step ? "" : ` at ${line.steps[at]}`;
      values[i].textContent = isBeyond || at < 0 ? "–" : number(line.values[at]) + elsewhere;
    });
    const near = step === null ? [] : chart.marks.filter((mark) => Math.abs(mark.step - step) <= reach);
    const words = step === null ? ["Last values. Point or touch for others."] : [`Step ${step}`];
    where.textContent = [...words, ...near.map((mark) => `#${mark.id} ${mark.title}`)].join(" · ");
  }
  show(null);
  return [swatches, show];
}

// The baseline, the alerts, non-finite values, and the step to keep.
function annotate(plot, chart) {
  const { ctx, bbox } = plot;
  const [left, top, right, bottom] = [bbox.left, bbox.top, bbox.left + bbox.width, bbox.top + bbox.height].map((at) => at / devicePixelRatio);
  const x = (step) => left + plot.valToPos(step, "x");
  const y = (value) => top + plot.valToPos(value, "y");
  const isInView = (step) => x(step) >= left - 1 && x(step) <= right + 1;

  function rule(ink, dash, ...ends) {
    ctx.strokeStyle = color(ink);
    ctx.setLineDash(dash);
    ctx.stroke(new Path2D(`M${ends.join(" ")}`));
    ctx.setLineDash([]);
  }
  function label(text, ink, middle, level) {
    const half = ctx.measureText(text).width / 2;
    const at = Math.min(Math.max(middle, left + half), right - half + 8);
    ctx.save();
    Object.assign(ctx, { strokeStyle: color("panel"), fillStyle: color(ink), lineWidth: 4, lineJoin: "round" });
    ctx.strokeText(text, at, level);
    ctx.fillText(text, at, level);
    ctx.restore();
  }

  ctx.save();
  ctx.scale(devicePixelRatio, devicePixelRatio);
  Object.assign(ctx, { font: `600 11.5px ${getComputedStyle(document.body).fontFamily}`, textAlign: "center", textBaseline: "middle", lineWidth: 1 });
  if (chart.baseline != null) {
    const level = y(chart.baseline);
    rule("faint", [5, 4], left, level, right, level);
    label(`${chart.baselineName} ${number(chart.baseline)}`, "faint", (left + right) / 2, level + (level > bottom - 16 ? -9 : 10));
  }
  // Alerts that are too close to be numbered apart share a label.
  const clusters = [];
  for (const mark of chart.marks.filter((mark) => isInView(mark.step)).sort((a, b) => a.step - b.step || a.id - b.id)) {
    const ink = mark.tone === "info" ? "faint" : mark.tone;
    rule(ink, [2, 3], x(mark.step), top - 4, x(mark.step), bottom);
    const last = clusters.at(-1);
    if (last && x(mark.step) - last.at < 48) Object.assign(last, { more: last.more + 1, ink: last.ink === "critical" || ink === "faint" ? last.ink : ink });
    else clusters.push({ at: x(mark.step), id: mark.id, more: 0, ink });
  }
  for (const { at, id, more, ink } of clusters) label(`#${id}${more ? ` +${more}` : ""}`, ink, at, top - 13);
  for (const line of chart.lines) {
    const broken = line.steps.filter((step, i) => line.values[i] === null && isInView(step));
    for (const at of new Set(broken.map((step) => Math.round(x(step) / 10) * 10))) label("✕", "critical", at, bottom - 7);
  }
  if (chart.keep?.value != null && isInView(chart.keep.step)) {
    const [across, level] = [x(chart.keep.step), y(chart.keep.value)];
    Object.assign(ctx, { strokeStyle: color("good"), lineWidth: 2.5 });
    ctx.beginPath();
    ctx.arc(across, level, 6, 0, 2 * Math.PI);
    ctx.stroke();
    label(`keep step ${chart.keep.step}`, "good", across, level + (level < top + 26 ? 18 : -17));
  }
  ctx.restore();
}

function draw(figure, zoom) {
  const chart = JSON.parse(figure.dataset.chart);
  const box = figure.querySelector(".plot");
  const [swatches, show] = legend(figure.querySelector("figcaption"), chart);
  // uPlot draws later series on top, and the first line matters most.
  const lines = chart.lines.map((line, i) => ({ ...line, look: getComputedStyle(swatches[i]) })).reverse();
  const data = uPlot.join(lines.map((line) => [line.steps, line.values]));
  const lastStep = Math.max(data[0].at(-1), ...chart.marks.map((mark) => mark.step));
  const axis = { stroke: color("faint"), font: `11.5px ${getComputedStyle(box).fontFamily}`, grid: { stroke: color("rule"), width: 1 }, ticks: { show: false }, values: (_, ticks) => ticks.map(tick) };

  function acrossRange(_, low, high) {
    return low === data[0][0] && high === data[0].at(-1) ? [low, Math.max(lastStep, low + 1)] : [low, high];
  }
  function upRange(_, ...ends) {
    const known = [...ends, chart.baseline].filter(Number.isFinite);
    const [low, high] = known.length ? [Math.min(...known), Math.max(...known)] : [0, 1];
    const room = (high - low || Math.abs(high) || 1) * 0.08;
    return [low - room, high + room];
  }
  function readOut(plot) {
    const { left, idx } = plot.cursor;
    const reach = (8 * (plot.scales.x.max - plot.scales.x.min)) / plot.over.clientWidth;
    show(left >= 0 && idx != null ? data[0][idx] : null, reach);
  }

  const plot = new uPlot(
    {
      width: box.clientWidth,
      height: box.clientHeight,
      padding: [TOP, 14, 0, 0],
      legend: { show: false },
      cursor: { y: false, drag: { dist: 10 } },
      scales: { x: { time: false, range: acrossRange }, y: { range: upRange } },
      axes: [
        { ...axis, size: 26, space: 60, grid: { show: false }, values: (_, ticks) => ticks.map((t) => (Number.isInteger(t) ? tick(t) : "")) },
        { ...axis, space: 36, size: (_, labels) => 14 + 6.5 * Math.max(3, ...(labels ?? []).map((text) => text.length)) },
      ],
      series: [
        {},
        ...lines.map(({ look, steps }) => ({
          stroke: look.stroke,
          width: steps.length > 200 ? 1 : parseFloat(look.strokeWidth),
          dash: (look.strokeDasharray.match(/[\d.]+/g) ?? []).map((length) => length * devicePixelRatio),
          points: { show: steps.length <= 15, size: 5, fill: look.stroke },
        })),
      ],
      hooks: { draw: [(plot) => annotate(plot, chart)], setCursor: [readOut] },
    },
    data,
    box,
  );
  if (zoom) plot.setScale("x", zoom);

  // uPlot follows only a mouse.
  box.onpointerdown = box.onpointermove = ({ pointerType, clientX }) => {
    const area = plot.over.getBoundingClientRect();
    if (pointerType !== "mouse") plot.setCursor({ left: Math.min(Math.max(clientX - area.left, 0), area.width), top: 1 });
  };
  box.onkeydown = (event) => {
    const { steps } = chart.lines[0];
    const now = plot.cursor.left >= 0 ? nearest(steps, plot.posToVal(plot.cursor.left, "x")) : steps.length;
    const next = { ArrowLeft: now - 1, ArrowRight: now + 1, Home: 0, End: steps.length - 1 }[event.key];
    if (next === undefined) return;
    event.preventDefault();
    plot.setCursor({ left: plot.valToPos(steps[Math.min(Math.max(next, 0), steps.length - 1)], "x"), top: 1 });
  };
  return plot;
}

// Redraws those whose data, width or colours have changed. A zoom and the cursor stay.
function drawAll() {
  for (const [figure, { plot }] of drawn) if (!figure.isConnected && drawn.delete(figure)) plot.destroy();
  for (const figure of document.querySelectorAll("[data-chart]")) {
    const source = [figure.dataset.chart, figure.clientWidth, color("panel")].join();
    const old = drawn.get(figure)?.plot;
    if (drawn.get(figure)?.source === source) continue;
    const { min, max } = old?.scales.x ?? {};
    const isZoomed = old && (min > old.data[0][0] || max < old.data[0].at(-1));
    old?.destroy();
    const plot = draw(figure, isZoomed && { min, max });
    if (old?.cursor.left >= 0) plot.setCursor({ left: old.cursor.left, top: 1 });
    drawn.set(figure, { source, plot });
  }
}

drawAll();
document.addEventListener("refreshed", drawAll);
addEventListener("resize", drawAll);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawAll);
