// Turns a finding into the marks and lanes of its timeline. Nothing here touches the document.
import { nanoseconds, processName, threadName } from "./format.js";

/**
 * The first match decides: "unmapped" also ends in "mapped".
 * @type {[Phase, RegExp][]}
 */
const PHASE_WORDS = [
  ["call", /\bfailed\b/],
  ["restored", /restor|unlock|resum|replay/],
  ["checkpointed", /checkpoint|dump|lock|toggl|suspend/],
  ["released", /\bun(map|pin|regist|load|b[io])|free|destroy|clos|releas|reset/],
  ["exited", /exit|ended|kill|died|exec|replaced/],
  ["shared", /export|import|shar|fork|inherit|insert/],
  ["created", /creat|alloc|pin|map|regist|open|load|reserv|retain|bound|looked up/],
];

/** @param {Step} step */
function phaseOf(step) {
  const words = (step.action ?? step.fn ?? "").toLowerCase();
  const phase = PHASE_WORDS.find(([, pattern]) => pattern.test(words))?.[0] ?? "call";
  return phase === "created" && /Ipc|Import/.test(step.fn ?? "") ? "shared" : phase;
}

/**
 * A crash blames nobody, so it is no misuse.
 * @param {string | undefined} kind
 * @returns {Partial<Mark>}
 */
function findingLook(kind) {
  return { phase: kind === "crash" ? "crashed" : "misused", label: kind ?? "" };
}

/** @param {Actor} actor */
function processKey(actor) {
  return `${actor.pid} ${actor.host ?? ""}`;
}

/**
 * @param {Step} step
 * @param {Partial<Mark>} look
 * @returns {Mark}
 */
function markOf(step, look = {}) {
  return { step, phase: phaseOf(step), label: step.action ?? "", life: false, minor: false, fault: false, ...look };
}

/** @param {Crash} crash */
function crashMarks(crash) {
  return [
    ...(crash.earlier ?? []).map((step) => markOf(step, findingLook(step.action))),
    ...(crash.in_flight ?? []).map((step) => markOf(step, { phase: "call", label: "in flight" })),
    ...(crash.failed ?? []).map((step) => markOf(step, { phase: "call", label: "failed" })),
    ...(crash.recent ?? []).map((step) => markOf(step, { phase: "call", minor: true })),
  ];
}

/**
 * Other findings about the same handle. Values are reused, so their histories must start alike.
 * @param {Finding} finding
 * @param {Group[]} groups
 */
function otherMisuses(finding, groups) {
  const birth = finding.history?.[0];
  if (!birth?.time || !finding.handle) return [];
  return groups.flatMap((group) => group.findings)
    .filter((other) => other.time !== finding.time && other.handle === finding.handle)
    .filter((other) => processKey(other) === processKey(finding) && other.history?.[0]?.time === birth.time)
    .map((other) => markOf({ ...other, detail: other.message }, { ...findingLook(other.kind), minor: true }));
}

/**
 * Whether `step` is the moment that `shown` stands for. A milestone names only its process.
 * @param {Step} shown
 * @param {Step} step
 */
function sameMoment(shown, step) {
  return !!step.time && shown.time === step.time && processKey(shown) === processKey(step) &&
    (!step.tid || (shown.tid === step.tid && shown.fn === step.fn));
}

/**
 * Puts `mark` among `marks` by its time, or else just before the fault.
 * @param {Mark[]} marks
 * @param {Mark} mark
 */
function insertMark(marks, mark) {
  const time = nanoseconds(mark.step.time);
  const later = marks.findIndex((other) => (time === undefined ? other.fault : (nanoseconds(other.step.time) ?? 0n) >= time));
  if (!marks.some((other) => sameMoment(other.step, mark.step))) marks.splice(later < 0 ? marks.length : later, 0, mark);
}

/**
 * The history keeps the checker's order, which holds even where hosts' clocks disagree.
 * @param {Finding} finding
 * @param {ReportData} report
 */
export function marksOf(finding, report) {
  const history = finding.history ?? [];
  const itself = history.find((step) => sameMoment(finding, step) && step.fn === finding.fn && phaseOf(step) === "call");
  const marks = history.filter((step) => step !== itself).map((step) => markOf(step, { life: true }));
  marks.push(markOf({ ...itself, ...finding }, { ...findingLook(finding.kind), life: true, fault: true }));

  const involved = new Set(marks.map((mark) => processKey(mark.step)));
  const milestones = report.milestones.filter((step) => step.time && involved.has(processKey(step)));
  const context = [
    ...crashMarks(finding.crash ?? {}),
    ...otherMisuses(finding, report.groups),
    ...milestones.map((step) => markOf(step, { minor: true })),
  ];
  for (const mark of context) insertMark(marks, mark);
  return marks;
}

/** @param {Mark} mark */
export function endsHandle(mark) {
  return mark.phase === "released" || mark.phase === "exited";
}

/**
 * The mark that a reader wants first, beside the fault: the release, or else the last big step.
 * @param {Mark[]} marks
 */
export function tellingMark(marks) {
  const fault = marks.findIndex((mark) => mark.fault);
  const before = marks.slice(0, fault).filter((mark) => !mark.minor).reverse();
  const releases = before.filter(endsHandle);
  const telling = releases.find((mark) => mark.step.fn === marks[fault].step.fn) ?? releases[0] ??
    before.find((mark) => mark.step.stack?.length);
  return telling ? marks.indexOf(telling) : fault;
}

/**
 * @param {Mark[]} marks
 * @param {(step: Step) => unknown} keyOf
 */
function partition(marks, keyOf) {
  /** @type {Map<unknown, Mark[]>} */
  const parts = new Map();
  for (const mark of marks) parts.set(keyOf(mark.step), [...(parts.get(keyOf(mark.step)) ?? []), mark]);
  return [...parts.values()];
}

/**
 * The step that knows most about who acted; a milestone has only a PID.
 * @param {Mark[]} marks
 * @param {"comm" | "thread"} name
 */
function bestNamed(marks, name) {
  return (marks.find((mark) => mark.step[name]) ?? marks[0]).step;
}

/**
 * Hosts, their processes and their threads, each in order of first appearance.
 * @param {Mark[]} marks
 */
export function lanesOf(marks) {
  /** @type {Lane[]} */
  const lanes = [];
  for (const host of partition(marks, (step) => step.host)) {
    lanes.push({ level: "host", label: host[0].step.host ?? "unnamed host", marks: host.filter((mark) => !mark.step.pid) });
    for (const process of partition(host.filter((mark) => mark.step.pid), (step) => step.pid)) {
      const label = processName(bestNamed(process, "comm"));
      lanes.push({ level: "process", label, marks: process.filter((mark) => !mark.step.tid) });
      for (const thread of partition(process.filter((mark) => mark.step.tid), (step) => step.tid)) {
        lanes.push({ level: "thread", label: threadName(bestNamed(thread, "thread")), marks: thread });
      }
    }
  }
  return lanes;
}
