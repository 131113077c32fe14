// The activity view: what the job held over time, and the libraries that it really loaded.
import { chart } from "./chart.js";
import { byId, emptyState, fill, html, table } from "./dom.js";
import { brief, bytes, clockTime, grouped, secondsBetween } from "./format.js";

const FLAG_LIMIT = 100;

/** @param {Record<string, number[]>} columns */
function seriesOf(columns) {
  return Object.entries(columns).map(([name, values]) => ({ name, values }));
}

/** @param {ReportData} report */
function charts({ activity, groups }) {
  const flags = groups.slice(0, FLAG_LIMIT).map(({ id, findings: [first] }) => ({
    at: secondsBetween(activity.start, first.time) ?? -1,
    label: `${first.kind}: ${first.message}`,
    link: `#${id}/0`,
    error: first.severity === "error",
  }));
  const axis = { at: activity.at.map((at) => (activity.start ? at / 1e9 : at)), timed: !!activity.start, flags };
  const origin = activity.start
    ? `From ${clockTime(activity.start)}. A flag is the first time of a fault, and leads to it.`
    : "The recording has no times, so the axis counts events.";
  return html("div", {},
    html("p", { class: "muted" }, origin),
    html("div", { class: "charts" },
      chart("Live handles", axis, seriesOf(activity.handles), brief, 10),
      chart("Calls so far", axis, [{ name: "calls", values: activity.calls }], brief, 10),
      chart("Allocated memory", axis, seriesOf(activity.allocated), bytes, 2),
      chart("Pinned and registered memory", axis, seriesOf(activity.pinned), bytes, 2)));
}

/** @param {Library[]} libraries */
function libraryTable(libraries) {
  const rows = libraries.map((each) => [
    each.library, html("code", {}, each.path), each.version, html("code", {}, each.build_id), grouped(each.loads),
  ]);
  return html("section", { id: "libraries", class: "card padded" },
    html("h2", {}, "Libraries"),
    table(["Library", "Path", "Version", "Build id", "Loads"], rows));
}

/** @param {ReportData} report */
export function showActivity(report) {
  fill(byId("activity"),
    report.activity.at.length
      ? charts(report)
      : emptyState("No activity to draw", "Handles over time come from a recording, which --record FILE writes."),
    report.libraries.length > 0 && libraryTable(report.libraries));
}
