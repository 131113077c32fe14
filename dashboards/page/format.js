// Numbers, times and names as people read them.

/**
 * Nanoseconds since 1970, which a Number cannot hold exactly.
 * @param {string | undefined} time RFC 3339, UTC
 */
export function nanoseconds(time) {
  const parts = /^(.{19})(?:\.(\d+))?Z$/.exec(time ?? "");
  const milliseconds = parts ? Date.parse(`${parts[1]}Z`) : NaN;
  if (!parts || Number.isNaN(milliseconds)) return undefined;
  return BigInt(milliseconds) * 1000000n + BigInt((parts[2] ?? "").padEnd(9, "0").slice(0, 9));
}

/**
 * The seconds from one time to another, if both are known.
 * @param {string | undefined} from
 * @param {string | undefined} to
 */
export function secondsBetween(from, to) {
  const [start, end] = [nanoseconds(from), nanoseconds(to)];
  return start === undefined || end === undefined ? undefined : Number(end - start) / 1e9;
}

/** @param {number} value */
function rounded(value) {
  return String(value >= 1000 ? Math.round(value) : Number(value.toPrecision(3)));
}

/** @param {number} seconds not negative */
export function duration(seconds) {
  /** @type {[number, string][]} */
  const units = [[86400, "d"], [3600, "h"], [60, "min"], [1, "s"], [1e-3, "ms"], [1e-6, "µs"]];
  const [size, name] = units.find(([unit]) => seconds >= (unit > 1 ? 3 * unit : unit)) ?? [1e-9, "ns"];
  return seconds ? `${rounded(seconds / size)} ${name}` : "0";
}

/** @param {number} count */
export function bytes(count) {
  const power = Math.min(5, Math.floor(Math.log2(Math.max(1, count)) / 10));
  return `${rounded(count / 1024 ** power)} ${["B", "KiB", "MiB", "GiB", "TiB", "PiB"][power]}`;
}

/** @param {number} count */
export function grouped(count) {
  return String(count).replace(/\B(?=(\d{3})+$)/g, ",");
}

/** @param {number} count */
export function brief(count) {
  return count < 1e6 ? grouped(count) : count.toLocaleString("en-US", { notation: "compact", maximumFractionDigits: 2 });
}

/**
 * @param {number} count
 * @param {string} one
 */
export function plural(count, one, many = `${one}s`) {
  return `${grouped(count)} ${count === 1 ? one : many}`;
}

/** @param {string} time */
export function clockTime(time) {
  return `${time.slice(0, 10)} ${time.slice(11, -1).slice(0, 15)} UTC`;
}

/**
 * @param {(string | false | undefined)[]} parts
 */
export function joined(parts, separator = ", ") {
  return parts.filter(Boolean).join(separator);
}

/** @param {[number, number][]} runs */
export function rankList(runs, limit = Infinity) {
  const shown = runs.slice(0, limit).map(([first, last]) => (first === last ? `${first}` : `${first}–${last}`));
  const single = runs.length === 1 && runs[0][0] === runs[0][1];
  return runs.length ? `${single ? "rank" : "ranks"} ${shown.join(", ")}${runs.length > limit ? ", …" : ""}` : "";
}

/** @param {Actor} actor */
export function processName(actor) {
  return joined([actor.rank !== undefined && `rank ${actor.rank}`, `${actor.comm ?? "process"}[${actor.pid}]`]);
}

/** @param {Actor} actor */
export function threadName(actor) {
  return actor.tid ? `thread ${actor.tid}${actor.thread ? ` (${actor.thread})` : ""}` : "";
}

/** @param {Actor} actor */
export function actorName(actor) {
  const process = joined([!!actor.pid && processName(actor), actor.host], " on ");
  return joined([process, threadName(actor)]);
}

/** @param {Frame} frame */
export function frameName(frame) {
  if (frame.function) return frame.function;
  return frame.module && frame.offset ? `${frame.module}+${frame.offset}` : frame.address ?? "?";
}

/** @param {Frame} frame */
export function frameSource(frame) {
  return frame.file ? `${frame.file}${frame.line ? `:${frame.line}` : ""}` : "";
}

/** @param {Step} step */
export function resultName(step) {
  return step.ret === undefined ? "" : String(step.ret);
}
