// Starts the page: from the data inside it, or else from the daemon that served it.
import { showActivity } from "./activity.js";
import { byId, field, fill, html, stored } from "./dom.js";
import { FindingsView } from "./findings.js";
import { grouped, plural } from "./format.js";
import { followDaemon } from "./live.js";

/** @type {FindingsView | undefined} */
let findingsView;
/** @type {ReportData | undefined} */
let latest;

/** @param {string} chosen */
function showView(chosen) {
  for (const view of ["findings", "activity"]) {
    byId(view).hidden = view !== chosen || !findingsView;
    byId(`show-${view}`).setAttribute("aria-pressed", String(view === chosen));
  }
  if (latest && chosen === "activity") showActivity(latest);
}

/** @param {string} theme "light", "dark", or "" to follow the system */
function applyTheme(theme) {
  const dark = theme ? theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  document.documentElement.dataset.theme = dark ? "dark" : "light";
}

function switchTheme() {
  applyTheme(stored("localStorage", "theme", document.documentElement.dataset.theme === "dark" ? "light" : "dark"));
}

function showKeys() {
  const dialog = /** @type {HTMLDialogElement} */ (byId("keys"));
  if (!dialog.open) dialog.showModal();
}

/** @param {ReportData} report */
function showHeader({ title, totals, notes, omitted }) {
  /** @type {(count: number, one: string, many?: string, tone?: string) => HTMLElement} */
  const total = (count, one, many = `${one}s`, tone = "") =>
    html("li", { class: count ? tone : "" }, html("strong", {}, grouped(count)), ` ${count === 1 ? one : many}`);
  const caveats = [
    ...notes,
    totals.lost > 0 && `Lost: ${plural(totals.lost, "event")}. A fault among them would not be here.`,
    omitted > 0 && `No room on this page for ${plural(omitted, "more finding")}. The JSON output has them all.`,
  ];
  document.title = `${title} · gpuhandle-trace`;
  fill(byId("source"), title);
  fill(byId("totals"),
    total(totals.errors, "error", "errors", "error"),
    total(totals.warnings, "warning", "warnings", "warning"),
    totals.repeats > 0 && total(totals.repeats, "repeat"),
    totals.suppressed > 0 && total(totals.suppressed, "suppressed", "suppressed"),
    totals.calls > 0 && total(totals.calls, "call"),
    total(totals.lost, "lost", "lost", "warning"));
  fill(byId("notices"), ...caveats.map((text) => text && html("p", { class: "notice" }, text)));
}

/** @param {ReportData} report */
function showReport(report) {
  latest = report;
  showHeader(report);
  if (!byId("activity").hidden) showActivity(report);
  if (!findingsView) {
    byId("findings").hidden = false;
    findingsView = new FindingsView(report);
    showView("findings");
  } else if (report.groups !== findingsView.report.groups || !report.groups.length) {
    findingsView.update(report);
  }
}

/** @param {KeyboardEvent} event */
function actionFor(event) {
  const target = /** @type {HTMLElement} */ (event.target);
  const view = findingsView;
  if (!view || event.ctrlKey || event.metaKey || event.altKey) return undefined;
  /** @type {Record<string, () => void>} */
  const inSearch = { Escape: () => view.clearFilters(), Enter: () => view.moveGroup(0), ArrowDown: () => view.moveGroup(0) };
  if (target.id === "search") return inSearch[event.key];
  if (target.matches("input, select, dialog *")) return undefined;

  const inList = byId("groups").contains(target);
  /** @type {Record<string, (() => void) | undefined>} */
  const actions = {
    j: () => view.moveGroup(1),
    k: () => view.moveGroup(-1),
    ArrowDown: inList ? () => view.moveGroup(1) : undefined,
    ArrowUp: inList ? () => view.moveGroup(-1) : undefined,
    l: () => view.moveMark(1),
    h: () => view.moveMark(-1),
    ArrowRight: () => view.moveMark(1),
    ArrowLeft: () => view.moveMark(-1),
    "]": () => view.moveOccurrence(1),
    "[": () => view.moveOccurrence(-1),
    "/": () => { showView("findings"); field("search").select(); field("search").focus(); },
    f: () => showView("findings"),
    a: () => showView("activity"),
    t: switchTheme,
    "?": showKeys,
  };
  return actions[event.key];
}

applyTheme(stored("localStorage", "theme"));
byId("theme").addEventListener("click", switchTheme);
byId("show-keys").addEventListener("click", showKeys);
byId("show-findings").addEventListener("click", () => showView("findings"));
byId("show-activity").addEventListener("click", () => showView("activity"));
byId("activity").addEventListener("click", (event) => {
  if (!(/** @type {Element} */ (event.target).closest(".flag"))) return;
  showView("findings");
  findingsView?.clearFilters();
});
document.addEventListener("keydown", (event) => {
  const action = actionFor(event);
  if (!action) return;
  event.preventDefault();
  action();
});

/** @type {ReportData | null} */
const embedded = JSON.parse(byId("report").textContent ?? "null");
if (embedded) showReport(embedded);
else followDaemon(showReport);
