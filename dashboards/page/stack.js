// The card for one mark: who, when, and the stack.
import { html } from "./dom.js";
import { actorName, clockTime, frameName, frameSource, joined, resultName } from "./format.js";
import { glyph } from "./timeline.js";

/**
 * How many inner frames two stacks share before they part; 0 if they never do.
 * @param {Frame[]} one
 * @param {Frame[]} other
 */
export function sharedFrames(one = [], other = []) {
  /** @param {Frame} frame */
  const place = (frame) => `${frameName(frame)} ${frameSource(frame)}`;
  return Math.max(0, one.findIndex((frame, depth) => other[depth] && place(frame) !== place(other[depth])));
}

/** @param {Frame} frame */
function moduleName(frame) {
  return frame.python ? "Python" : frame.module;
}

/**
 * @param {Frame} frame
 * @param {number} depth
 * @param {number} shared inner frames that are also in the stack shown beside this one
 */
function frameRow(frame, depth, shared) {
  const look = depth < shared ? "same" : shared && depth === shared ? "parting" : undefined;
  const whole = joined([frameSource(frame), frame.address, frame.offset && `${frame.module}+${frame.offset}`], "\n");
  return html("li", { class: look, title: whole },
    html("span", { class: "depth" }, `#${depth}`),
    html("span", { class: "function" }, frameName(frame)),
    html("span", { class: "source" }, frameSource(frame).split("/").slice(-2).join("/")));
}

/**
 * @param {Step} step
 * @param {number} shared as for frameRow
 */
function stackList(step, shared = 0) {
  const frames = step.stack ?? [];
  if (!frames.length) return html("p", { class: "muted" }, "No stack was recorded.");
  const rows = frames.flatMap((frame, depth) => [
    moduleName(frame) !== moduleName(frames[depth - 1] ?? {}) && html("li", { class: "module" }, moduleName(frame) ?? "unknown"),
    frameRow(frame, depth, shared),
  ]);
  return html("div", {},
    html("ol", { class: "stack" }, ...rows),
    shared > 0 && html("p", { class: "muted" }, `The two stacks part at frame #${shared}.`),
    step.stack_truncated && html("p", { class: "muted" }, "Outer frames were not kept. --stacks full keeps them."));
}

/**
 * @param {Mark} mark
 * @param {number} shared as for frameRow
 */
export function markCard(mark, shared) {
  const { step } = mark;
  const call = joined([step.fn, step.handle && `on ${step.handle}`, step.ret !== undefined && `= ${resultName(step)}`], " ");
  return html("section", { class: "card step", id: mark.fault ? "fault-stack" : "mark-stack" },
    html("h3", {}, glyph(mark.phase), mark.label, html("code", {}, call)),
    html("p", { class: "muted" }, actorName(step)),
    step.time && html("p", { class: "muted" }, clockTime(step.time)),
    step.detail && html("p", {}, step.detail),
    stackList(step, shared));
}
