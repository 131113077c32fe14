// What is known about a fatal signal, and what each thread was doing.
import { html, table } from "./dom.js";
import { duration, joined, resultName, secondsBetween, threadName } from "./format.js";

/** @param {Crash} crash */
function addressOwner({ address_state: state, mapping }) {
  if (mapping) return joined([`in ${mapping.start}–${mapping.end}`, mapping.permissions, mapping.name], " ");
  return state === "unmapped" ? "not mapped" : "";
}

/**
 * @param {string} title
 * @param {Step[]} steps
 * @param {Finding} finding
 */
function callTable(title, steps, finding) {
  const rows = steps.map((step) => {
    const age = secondsBetween(step.time, finding.time);
    return [
      threadName(step),
      html("code", {}, step.fn),
      html("code", {}, step.handle),
      html("code", {}, joined([resultName(step), step.detail], " ")),
      age !== undefined && duration(Math.abs(age)),
    ];
  });
  return html("div", {},
    html("h3", {}, title),
    rows.length ? table(["Thread", "Call", "Handle", "Result", "Before the crash"], rows) : html("p", { class: "muted" }, "None."));
}

/** @param {Step[]} earlier */
function earlierFindings(earlier) {
  const rows = earlier.map((step) => [step.action, threadName(step), step.detail]);
  return html("div", {},
    html("h3", {}, "Earlier findings in this process"),
    rows.length ? table(["Kind", "Thread", "What"], rows) : html("p", { class: "muted" }, "None."));
}

/**
 * @param {Finding} finding
 * @param {Crash} crash
 */
export function crashSection(finding, crash) {
  const facts = [
    joined([crash.signal_name, `signal ${crash.signal}`]),
    crash.address && joined([`fault address ${crash.address}`, addressOwner(crash)]),
    crash.handled && "a handler ran, and ended the process",
  ];
  return html("section", { id: "crash" },
    html("header", {}, html("h2", {}, "The crash")),
    html("div", { class: "card padded" },
      html("p", {}, joined(facts, " · ")),
      earlierFindings(crash.earlier ?? []),
      callTable("Calls in flight", crash.in_flight ?? [], finding),
      callTable("Failed calls", crash.failed ?? [], finding),
      callTable("Last calls of each thread", crash.recent ?? [], finding)));
}
