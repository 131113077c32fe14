// The findings view: the filters, the list of groups, and which of them is open.
import { severityBadge, showDetail } from "./detail.js";
import { button, byId, emptyState, field, fill, html } from "./dom.js";
import { frameName, frameSource, grouped, joined, plural, rankList } from "./format.js";
import { bestOccurrence } from "./search.js";

const FILTER_NAMES = /** @type {const} */ (["severity", "kind", "library"]);
const FILTER_DEFAULTS = { severity: "Any severity", kind: "Any kind", library: "Any library" };

/** @param {Group} group */
function groupRow(group) {
  const [finding] = group.findings;
  const site = finding.stack?.find((frame) => frame.python) ?? finding.stack?.[0];
  const spread = joined([
    rankList(group.ranks, 3) || (group.processes > 1 ? plural(group.processes, "process", "processes") : finding.comm),
    group.host_count > 1 ? plural(group.host_count, "host") : group.hosts[0],
    finding.job && `job ${finding.job}`,
  ], " · ");
  return html("div", { class: "group", role: "option", "aria-selected": false, tabindex: -1, "data-kind": finding.kind },
    html("p", {},
      severityBadge(finding),
      html("strong", {}, finding.kind),
      group.count > 1 && html("span", { class: "count" }, `×${grouped(group.count)}`)),
    html("p", { class: "site" }, joined([finding.fn, site && (frameSource(site).split("/").pop() || frameName(site))], " at ")),
    html("p", { class: "muted" }, spread));
}

/** @param {ReportData} report */
function nothingFound({ totals }) {
  if (!totals.calls) {
    return emptyState("No watched calls were seen",
      "So nothing was checked. gpuhandle-trace doctor -p PID says whether a process uses a watched library.");
  }
  return emptyState("No findings",
    `${plural(totals.calls, "call")} checked.`,
    totals.suppressed > 0 && `${plural(totals.suppressed, "finding")} suppressed.`,
    "Activity shows the handles that were live, and the libraries in use.");
}

export class FindingsView {
  /** @type {{group: Group, best: number, row: HTMLElement}[]} */
  listed = [];
  /** @type {Group | undefined} */
  open;
  occurrence = 0;
  /** @type {(steps: number) => void} */
  moveMark = () => {};

  /** @param {ReportData} report */
  constructor(report) {
    this.report = report;
    for (const id of ["search", ...FILTER_NAMES]) byId(id).addEventListener("input", () => this.refilter());
    window.addEventListener("hashchange", () => this.followLink());
    this.update(report);
  }

  /**
   * Takes newer findings, and leaves the reader where they were.
   * @param {ReportData} report
   */
  update(report) {
    this.report = report;
    for (const name of FILTER_NAMES) {
      const chosen = field(name).value;
      const values = new Set([chosen, ...report.groups.map((group) => group.findings[0][name])]);
      fill(byId(name), html("option", { value: "" }, FILTER_DEFAULTS[name]),
        ...[...values].sort().map((value) => value && html("option", {}, value)));
      field(name).value = chosen;
    }
    byId("findings").classList.toggle("none", !report.groups.length);
    const focused = byId("groups").contains(document.activeElement);
    this.list();
    if (this.listed.some(({ group }) => group.id === this.open?.id)) this.highlight(focused);
    else this.followLink();
  }

  list() {
    const [search, severity, kind, library] = ["search", ...FILTER_NAMES].map((id) => field(id).value);
    const { groups } = this.report;
    this.listed = groups
      .map((group) => ({ group, best: bestOccurrence(group, { search, severity, kind, library }) }))
      .filter(({ best }) => best >= 0)
      .map(({ group, best }) => ({ group, best, row: groupRow(group) }));
    for (const { group, best, row } of this.listed) row.addEventListener("click", () => this.show(group, best));
    fill(byId("groups"), ...this.listed.map(({ row }) => row));
    const all = plural(groups.length, "distinct fault");
    fill(byId("matches"), this.listed.length === groups.length ? all : `${grouped(this.listed.length)} of ${all}`);
  }

  refilter() {
    this.list();
    const entry = this.listed.find(({ group }) => group.id === this.open?.id) ?? this.listed[0];
    this.show(entry?.group, entry?.best);
  }

  clearFilters() {
    for (const id of ["search", ...FILTER_NAMES]) field(id).value = "";
    this.refilter();
  }

  /** Opens the finding that the address names, or else the first. */
  followLink() {
    const [id, occurrence] = location.hash.slice(1).split("/");
    const linked = this.listed.find(({ group }) => group.id === id);
    if (linked) this.show(linked.group, linked.group.findings[Number(occurrence)] ? Number(occurrence) : 0);
    else this.show(this.listed[0]?.group, this.listed[0]?.best);
  }

  /** @param {boolean} focus */
  highlight(focus) {
    for (const { group, row } of this.listed) {
      const selected = group.id === this.open?.id;
      row.setAttribute("aria-selected", String(selected));
      row.tabIndex = selected ? 0 : -1;
      if (selected && focus) row.focus();
    }
  }

  /** @param {Group | undefined} group */
  show(group, occurrence = 0) {
    const pane = byId("detail");
    const picking = document.activeElement?.id === "occurrence";
    if (group?.id !== this.open?.id) pane.scrollTop = 0;
    this.open = group;
    this.occurrence = occurrence;
    this.highlight(false);
    if (!group) {
      this.moveMark = () => {};
      fill(pane, this.report.groups.length
        ? emptyState("Nothing matches", button("Clear the search and filters", () => this.clearFilters()))
        : nothingFound(this.report));
      return;
    }
    this.moveMark = showDetail(pane, this.report, group, occurrence, (index) => this.show(group, index));
    if (picking) document.getElementById("occurrence")?.focus();
    try {
      history.replaceState(null, "", `#${group.id}/${occurrence}`);
    } catch {
      // A sandboxed viewer has no address of its own.
    }
  }

  /** @param {number} steps */
  moveGroup(steps) {
    const entry = this.listed[this.listed.findIndex(({ group }) => group.id === this.open?.id) + steps];
    if (entry) this.show(entry.group, entry.best);
    this.highlight(true);
  }

  /** @param {number} steps */
  moveOccurrence(steps) {
    if (this.open?.findings[this.occurrence + steps]) this.show(this.open, this.occurrence + steps);
  }
}
