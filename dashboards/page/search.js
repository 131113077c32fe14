// Which findings pass the search and the filters.
import { frameSource } from "./format.js";

/** @type {WeakMap<Finding, string>} */
const searchTexts = new WeakMap();

/**
 * Every name in a finding, however deep, without the names of its fields.
 * @param {any} value
 * @returns {string}
 */
function wordsIn(value) {
  if (typeof value !== "object" || value === null) return String(value);
  return [...Object.values(value).map(wordsIn), frameSource(value)].join("\n");
}

/**
 * @param {Finding} finding
 * @param {string} term in lower case
 */
function findingHas(finding, term) {
  const [, name, value] = /^(rank|host|pid|tid|job):(.+)$/.exec(term) ?? [];
  if (name) return String(finding[/** @type {keyof Actor} */ (name)]).toLowerCase() === value;
  if (!searchTexts.has(finding)) searchTexts.set(finding, wordsIn(finding).toLowerCase());
  return searchTexts.get(finding)?.includes(term) ?? false;
}

/**
 * A group knows the ranks and hosts even of the findings that were not kept in full.
 * @param {Group} group
 * @param {string} term
 */
function groupHas(group, term) {
  const rank = Number(/^rank:(\d+)$/.exec(term)?.[1]);
  return group.ranks.some(([first, last]) => first <= rank && rank <= last) ||
    group.hosts.some((host) => [term, term.replace(/^host:/, "")].includes(host.toLowerCase()));
}

/**
 * The index of the occurrence that fits best, or -1 if the group is filtered out.
 * @param {Group} group
 * @param {Filters} filters
 */
export function bestOccurrence(group, filters) {
  const first = group.findings[0];
  const names = /** @type {const} */ (["severity", "kind", "library"]);
  if (names.some((name) => filters[name] && filters[name] !== first[name])) return -1;

  const terms = filters.search.toLowerCase().split(/\s+/).filter(Boolean);
  const exact = group.findings.findIndex((finding) => terms.every((term) => findingHas(finding, term)));
  if (exact >= 0 || group.findings.length === group.count) return exact;
  return terms.every((term) => groupHas(group, term) || findingHas(first, term)) ? 0 : -1;
}
