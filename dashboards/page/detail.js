// One finding in full, in the order a person asks: what, where, what to do, and how it came about.
import { crashSection } from "./crash.js";
import { fill, html } from "./dom.js";
import { actorName, clockTime, grouped, joined, plural, rankList } from "./format.js";
import { marksOf, tellingMark } from "./marks.js";
import { markCard, sharedFrames } from "./stack.js";
import { timeline } from "./timeline.js";

/** @param {Finding} finding */
export function severityBadge(finding) {
  return html("span", { class: `badge ${finding.severity === "error" ? "error" : "warning"}` }, finding.severity);
}

/** @param {Finding} finding */
function headline(finding) {
  const tags = [finding.library, finding.reason, finding.job && `job ${finding.job}`, finding.container];
  const doubt = "Part of the history was not seen, or the clocks of two hosts leave the order open.";
  return html("header", {},
    html("p", { class: "tags" },
      severityBadge(finding),
      html("strong", {}, finding.kind),
      finding.confidence === "likely" && html("span", { class: "chip", title: doubt }, "likely, not certain"),
      ...tags.map((tag) => tag && html("span", { class: "chip" }, tag))),
    html("h1", {}, finding.message ?? finding.kind));
}

/**
 * @param {Group} group
 * @param {number} chosen
 * @param {(index: number) => void} choose
 */
function occurrences(group, chosen, choose) {
  const finding = group.findings[chosen];
  if (group.count === 1) {
    return html("p", { id: "where", class: "muted" }, joined([actorName(finding), finding.time && clockTime(finding.time)], " · "));
  }
  const picker = html("select", { id: "occurrence", "aria-label": "Occurrence" },
    ...group.findings.map((each) => html("option", {}, joined([actorName(each), each.handle], " · "))));
  picker.selectedIndex = chosen;
  picker.addEventListener("change", () => choose(picker.selectedIndex));
  const hosts = joined([...group.hosts.slice(0, 8), group.host_count > 8 && `${grouped(group.host_count - 8)} more`]);
  const spread = joined([
    `${plural(group.count, "time")} in ${plural(group.processes, "process", "processes")}`,
    joined([rankList(group.ranks, 40), hosts], " on "),
    group.findings.length < group.count && `${grouped(group.findings.length)} kept in full`,
  ], " · ");
  return html("p", { id: "where", class: "muted" }, picker, html("span", {}, spread));
}

/**
 * Shows one occurrence in `pane`.
 * @param {HTMLElement} pane
 * @param {ReportData} report
 * @param {Group} group
 * @param {number} occurrence
 * @param {(index: number) => void} chooseOccurrence
 * @returns {(steps: number) => void} moves along the timeline
 */
export function showDetail(pane, report, group, occurrence, chooseOccurrence) {
  const finding = group.findings[occurrence];
  const marks = marksOf(finding, report);
  const fault = marks.filter((mark) => mark.fault)[0];
  const stacks = html("div", { class: "stacks" });
  const { node, buttons } = timeline(finding, marks, chooseMark);
  let chosen = 0;

  /** @param {number} index */
  function chooseMark(index) {
    const mark = marks[index];
    const shared = sharedFrames(mark.step.stack, finding.stack);
    chosen = index;
    buttons.forEach((each, position) => {
      each.setAttribute("aria-pressed", String(position === index));
      each.tabIndex = position === index ? 0 : -1;
    });
    fill(stacks, !mark.fault && markCard(mark, shared), markCard(fault, shared));
  }

  fill(pane,
    headline(finding),
    occurrences(group, occurrence, chooseOccurrence),
    finding.hint && html("p", { id: "hint", class: "hint" }, html("strong", {}, "What to do"), finding.hint),
    finding.clipped && html("p", { class: "notice" }, "This finding was shortened to fit the page. replay prints all of it."),
    node,
    stacks,
    finding.crash && crashSection(finding, finding.crash));
  chooseMark(tellingMark(marks));
  const scroller = /** @type {HTMLElement} */ (node.lastElementChild);
  scroller.scrollLeft = scroller.scrollWidth;

  return (steps) => {
    chooseMark(Math.min(marks.length - 1, Math.max(0, chosen + steps)));
    buttons[chosen].focus({ preventScroll: true });
    buttons[chosen].scrollIntoView({ block: "nearest", inline: "center" });
  };
}
