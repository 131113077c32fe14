// The only way in which data reaches the document: as text nodes and attribute values, never markup.

/** @typedef {Node | string | false | null | undefined} Child */
/** @typedef {Record<string, string | number | boolean | undefined>} Attributes */

/** Control characters and bidirectional overrides, which could disguise a name. */
const DISGUISING = /[\u0000-\u0008\u000b-\u001f\u007f-\u009f\u2028-\u202e\u2066-\u2069]/g;

/** @param {string} text */
export function visible(text) {
  return text.replace(DISGUISING, (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

/**
 * Replaces the children of `parent`, leaving out the absent ones.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function fill(parent, ...children) {
  parent.replaceChildren();
  for (const child of children) {
    if (child) parent.append(child instanceof Node ? child : visible(String(child)));
  }
}

/**
 * @template {Element} T
 * @param {T} node
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
function furnish(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== undefined) node.setAttribute(name, visible(String(value)));
  }
  fill(node, ...children);
  return node;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export function html(tag, attributes = {}, ...children) {
  return furnish(document.createElement(tag), attributes, children);
}

/**
 * @template {keyof SVGElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export function svg(tag, attributes = {}, ...children) {
  return furnish(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @param {string} id of an input or a select */
export function field(id) {
  return /** @type {HTMLInputElement} */ (byId(id));
}

/**
 * @param {string} label
 * @param {() => void} action
 */
export function button(label, action) {
  const node = html("button", {}, label);
  node.addEventListener("click", action);
  return node;
}

/**
 * @param {string[]} headings
 * @param {Child[][]} rows
 */
export function table(headings, rows) {
  return html("table", {},
    html("thead", {}, html("tr", {}, ...headings.map((heading) => html("th", {}, heading)))),
    html("tbody", {}, ...rows.map((row) => html("tr", {}, ...row.map((cell) => html("td", {}, cell))))));
}

/**
 * @param {string} title
 * @param {Child[]} children
 */
export function emptyState(title, ...children) {
  return html("div", { class: "empty" },
    html("h1", {}, title), ...children.map((child) => child && html("p", {}, child)));
}

/**
 * Reads a setting, or with `value` writes it. Some viewers of attachments forbid storage.
 * @param {"localStorage" | "sessionStorage"} area
 * @param {string} name
 * @param {string} [value]
 */
export function stored(area, name, value) {
  try {
    if (value !== undefined) window[area].setItem(`gpuhandle-${name}`, value);
    return window[area].getItem(`gpuhandle-${name}`) ?? "";
  } catch {
    return value ?? "";
  }
}
