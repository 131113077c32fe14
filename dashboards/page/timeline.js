// Draws marks on lanes. Each mark has a column to itself, since a handle may live for a day and then
// be released twice within a microsecond; the axis gives each mark's distance from the fault.
import { html, svg } from "./dom.js";
import { actorName, duration, joined, secondsBetween } from "./format.js";
import { endsHandle, lanesOf } from "./marks.js";

/**
 * A shape for each phase, so that colour is not the only difference.
 * @type {Record<Phase, string>}
 */
const GLYPHS = {
  created: "M-6.5 0a6.5 6.5 0 1 0 13 0a6.5 6.5 0 1 0-13 0",
  shared: "M0-8 8 0 0 8-8 0z",
  released: "M-6-6h12v12h-12z",
  checkpointed: "M-6-7h4.5v14h-4.5zM1.5-7h4.5v14h-4.5z",
  restored: "M-6-7.5 7.5 0-6 7.5z",
  misused: "M-5-8 0-3 5-8 8-5 3 0 8 5 5 8 0 3-5 8-8 5-3 0-8-5z",
  crashed: "M3-9-7 2h6l-2 7 10-11h-6z",
  exited: "M-2-7h4v14h-4z",
  call: "M-4.5 0a4.5 4.5 0 1 0 9 0a4.5 4.5 0 1 0-9 0",
};

/** @param {Phase} phase */
export function glyph(phase) {
  return svg("svg", { class: `glyph ${phase}`, viewBox: "-9 -9 18 18", "aria-hidden": true },
    svg("path", { d: GLYPHS[phase] }));
}

/**
 * @template {HTMLElement} T
 * @param {T} node
 * @param {number} row
 * @param {number | string} column
 */
function placed(node, row, column) {
  node.style.gridRow = String(row);
  node.style.gridColumn = String(column);
  return node;
}

/**
 * @param {Mark} mark
 * @param {Step} fault
 */
function distanceFromFault(mark, fault) {
  const seconds = secondsBetween(fault.time, mark.step.time);
  if (seconds === undefined) return "";
  return `${seconds < 0 ? "−" : seconds > 0 ? "+" : ""}${duration(Math.abs(seconds))}`;
}

/** @param {Mark} mark */
function markButton(mark) {
  const name = joined([mark.label, mark.step.fn, actorName(mark.step)]);
  const classes = joined(["mark", mark.minor && "minor", mark.fault && "fault"], " ");
  return html("button", { class: classes, "data-phase": mark.phase, title: name, "aria-label": name },
    !mark.minor && html("span", { class: "action" }, mark.label),
    glyph(mark.phase),
    !mark.minor && html("span", { class: "fn" }, mark.step.fn));
}

/**
 * The line that follows the handle from lane to lane. It is dashed while the handle is released.
 * @param {SVGElement} canvas
 * @param {Mark[]} marks
 * @param {HTMLElement[]} buttons
 */
function drawLifeLine(canvas, marks, buttons) {
  const points = marks
    .map((mark, index) => ({ mark, node: buttons[index] }))
    .filter(({ mark }) => mark.life)
    .map(({ mark, node }) => ({ mark, x: node.offsetLeft + node.offsetWidth / 2, y: node.offsetTop + node.offsetHeight / 2 }));
  let released = false;
  canvas.replaceChildren(...points.slice(1).map((to, index) => {
    const from = points[index];
    const turn = to.x - Math.min(76, (to.x - from.x) / 2);
    released = endsHandle(from.mark) || (released && !["created", "restored"].includes(from.mark.phase));
    const curve = `H${turn - 14}C${turn + 6} ${from.y} ${turn - 6} ${to.y} ${turn + 14} ${to.y}H${to.x}`;
    return svg("path", { class: released ? "dead" : "alive", d: `M${from.x} ${from.y}${curve}` });
  }));
}

/** @param {Mark[]} marks */
function phaseLegend(marks) {
  const phases = [...new Set(marks.map((mark) => mark.phase))];
  return html("ul", { class: "legend" }, ...phases.map((phase) => html("li", {}, glyph(phase), phase)));
}

/**
 * @param {Finding} finding
 * @param {Mark[]} marks
 * @param {(index: number) => void} choose
 */
export function timeline(finding, marks, choose) {
  const canvas = svg("svg", { class: "life", "aria-hidden": true });
  const grid = html("div", { class: "grid" }, canvas);
  const buttons = marks.map(markButton);

  const columns = marks.map((mark) => (mark.minor ? "20px" : "minmax(min-content, 1fr)"));
  grid.style.gridTemplateColumns = `var(--lane-names) ${columns.join(" ")}`;
  grid.append(placed(html("div", { class: "corner" }, finding.time && "time from the fault"), 1, 1));
  lanesOf(marks).forEach((lane, row) => {
    grid.append(
      placed(html("div", { class: `track ${lane.level}` }), row + 2, "1 / -1"),
      placed(html("div", { class: `lane ${lane.level}`, title: lane.label }, html("span", {}, lane.label)), row + 2, 1));
    for (const mark of lane.marks) buttons[marks.indexOf(mark)].style.gridRow = String(row + 2);
  });
  marks.forEach((mark, index) => {
    buttons[index].style.gridColumn = String(index + 2);
    buttons[index].addEventListener("click", () => choose(index));
    if (!mark.minor) grid.append(placed(html("div", { class: "tick" }, distanceFromFault(mark, finding)), 1, index + 2));
  });
  grid.append(...buttons);
  new ResizeObserver(() => drawLifeLine(canvas, marks, buttons)).observe(grid);

  const title = finding.crash ? "Before the crash" : finding.handle ? `Life of ${finding.handle}` : "History";
  const node = html("section", { id: "timeline" },
    html("header", {}, html("h2", {}, title), phaseLegend(marks)),
    html("div", { class: "card scroll" }, grid));
  return { node, buttons };
}
