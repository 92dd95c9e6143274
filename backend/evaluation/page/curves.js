// PSNR against training time, redrawn at the page's width so that its text keeps its size.

// Round values that span low to high.
function ticks(low, high, count) {
  const rough = (high - low || 1) / count;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  const first = Math.floor(low / step);
  const length = Math.max(Math.ceil(high / step) - first, 1) + 1;
  return Array.from({ length }, (_, index) => Number(((first + index) * step).toPrecision(6)));
}

function drawCurves(chart) {
  const { width, height } = chart.getBoundingClientRect();
  const margin = { left: 58, right: 24, top: 12, bottom: 28 };
  const points = data.methods.flatMap(({ curve }) => curve);
  const psnrs = points.map(({ psnr }) => psnr);
  const longest = Math.max(...points.map(({ seconds }) => seconds)) || 1;
  const times = ticks(0, longest, width / 90).filter((time) => time <= longest);
  const levels = ticks(Math.min(...psnrs), Math.max(...psnrs), 6);
  const scale = (values, from, to) => (value) =>
    from + (to - from) * (value - values[0]) / (values.at(-1) - values[0]);
  const x = scale([0, longest], margin.left, width - margin.right);
  const y = scale(levels, height - margin.bottom, margin.top);

  const axes = [
    ...levels.flatMap((level) => [
      svg("line", { x1: margin.left, x2: width - margin.right, y1: y(level), y2: y(level) }),
      svg("text", { x: margin.left - 8, y: y(level) + 4, "text-anchor": "end" }, `${level} dB`),
    ]),
    ...times.map((time) =>
      svg("text", { x: x(time), y: height - 6, "text-anchor": "middle" }, `${time} s`)),
  ];
  const curves = data.methods.map(({ label, curve, split }, method) =>
    svg("g", { class: seriesClass(method) },
      svg("polyline", {
        points: curve.map(({ seconds, psnr }) => [x(seconds), y(psnr)]).join(" "),
        "stroke-dasharray": split === "training" ? "4 4" : "none",
      }),
      ...curve.map(({ seconds, psnr }) =>
        svg("circle", { cx: x(seconds), cy: y(psnr), r: 3 },
          svg("title", {}, `${label}: ${psnr.toFixed(2)} dB on ${split} views after ${seconds.toFixed(1)} s`)))));
  chart.replaceChildren(...axes, ...curves);
}

const chart = byId("curves");
if (chart) new ResizeObserver(() => drawCurves(chart)).observe(chart.parentElement);
