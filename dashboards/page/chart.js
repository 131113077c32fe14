// A step chart of a few series over a shared axis, with a readout under the pointer.
import { fill, html, svg } from "./dom.js";
import { duration, grouped } from "./format.js";

/** @typedef {{name: string, values: number[]}} Series */
/** @typedef {{at: number, label: string, link: string, error: boolean}} Flag */
/** @typedef {{at: number[], timed: boolean, flags: Flag[]}} Axis */

const PLOT = { width: 640, height: 210, left: 66, right: 612, top: 16, bottom: 184 };

/**
 * A top for the vertical axis whose quarters are round numbers.
 * @param {number} peak
 * @param {2 | 10} base
 */
function roundTop(peak, base) {
  const quarter = Math.max(1, peak / 4);
  const power = base ** Math.floor(Math.log(quarter) / Math.log(base));
  return 4 * Math.ceil(quarter / power) * power;
}

/**
 * Up to six round places on the horizontal axis.
 * @param {number} span
 * @param {boolean} timed
 */
function roundTicks(span, timed) {
  const unit = (timed && [86400, 3600, 60].find((size) => span >= 5 * size)) || 1;
  const power = 10 ** Math.floor(Math.log10(Math.max(span / unit / 5, timed ? 1e-9 : 1)));
  const step = unit * power * ([1, 2, 5].find((factor) => 6 * unit * power * factor > span) ?? 10);
  return Array.from({ length: Math.floor(span / step) + 1 }, (_, index) => index * step);
}

/**
 * @param {string} title
 * @param {Axis} axis
 * @param {Series[]} all series that are zero throughout are left out
 * @param {(value: number) => string} format
 * @param {2 | 10} base
 */
export function chart(title, axis, all, format, base) {
  const series = all.filter(({ values }) => values.some(Boolean));
  const legend = html("ul", { class: "legend" });
  const card = html("section", { class: "card padded chart" }, html("header", {}, html("h2", {}, title), legend));
  if (!series.length) {
    card.append(html("p", { class: "muted" }, "None at any time."));
    return card;
  }

  // The margin keeps the last moments, where the faults usually are, off the edge.
  const span = (axis.at[axis.at.length - 1] || 1) * 1.03;
  const top = roundTop(Math.max(...series.flatMap(({ values }) => values)), base);
  const x = (/** @type {number} */ at) => PLOT.left + (at / span) * (PLOT.right - PLOT.left);
  const y = (/** @type {number} */ value) => PLOT.bottom - (value / top) * (PLOT.bottom - PLOT.top);
  const moment = (/** @type {number} */ at) => (axis.timed ? duration(at) : `event ${grouped(Math.round(at))}`);

  const rules = [0, 0.25, 0.5, 0.75, 1].flatMap((part) => [
    svg("path", { class: "rule", d: `M${PLOT.left} ${y(top * part)}H${PLOT.right}` }),
    svg("text", { x: PLOT.left - 8, y: y(top * part) + 4, "text-anchor": "end" }, format(top * part)),
  ]);
  const ticks = roundTicks(span, axis.timed).map((at) =>
    svg("text", { x: x(at), y: PLOT.bottom + 18, "text-anchor": "middle" }, moment(at)));
  const lines = series.map(({ name, values }) => svg("path", {
    class: `series ${name}`,
    d: `M${PLOT.left} ${y(values[0])}${values.map((value, index) => `H${x(axis.at[index])}V${y(value)}`).join("")}`,
  }));
  const flags = axis.flags.filter(({ at }) => at >= 0 && at <= span).map((flag) =>
    svg("a", { href: flag.link, class: `flag ${flag.error ? "error" : "warning"}`, tabindex: -1 },
      svg("title", {}, flag.label),
      svg("path", { d: `M${x(flag.at)} ${PLOT.bottom}V${PLOT.top - 3}l5 -9h-10l5 9` })));
  const cursor = svg("path", { class: "cursor" });
  const plot = svg("svg", { viewBox: `0 0 ${PLOT.width} ${PLOT.height}`, role: "img", "aria-label": title },
    ...rules, ...ticks, cursor, ...flags, ...lines);

  /** @param {number} [index] the sample to read out, or none for the peaks */
  function readOut(index) {
    cursor.setAttribute("d", index === undefined ? "" : `M${x(axis.at[index])} ${PLOT.top}V${PLOT.bottom}`);
    fill(legend,
      html("li", {}, index === undefined ? "peak:" : `at ${moment(axis.at[index])}:`),
      ...series.map(({ name, values }) => html("li", { "data-series": name },
        html("span", { class: `swatch ${name}` }), name,
        html("strong", {}, format(index === undefined ? Math.max(...values) : values[index])))));
  }
  plot.addEventListener("pointermove", (event) => {
    const box = plot.getBoundingClientRect();
    const pointer = ((event.clientX - box.left) / box.width) * PLOT.width;
    readOut(Math.max(0, axis.at.filter((at) => x(at) <= pointer).length - 1));
  });
  plot.addEventListener("pointerleave", () => readOut());
  readOut();
  card.append(plot);
  return card;
}
