// Keeps the page up to date when gpuhandled serves it.
import { byId, field, fill, stored } from "./dom.js";

const POLL_MS = 2000;
const PATIENCE_MS = 15000;

/**
 * Asks for the token, and waits for it.
 * @param {string} problem
 * @returns {Promise<string>}
 */
function askForToken(problem) {
  const form = byId("login");
  fill(byId("login-error"), problem);
  form.hidden = false;
  field("token").focus();
  return new Promise((resolve) => form.addEventListener("submit", (event) => {
    event.preventDefault();
    form.hidden = true;
    // A header cannot carry other characters, and no token has them.
    resolve(stored("sessionStorage", "token", field("token").value.replace(/[^!-~]/g, "")));
    field("token").value = "";
  }, { once: true }));
}

/**
 * @param {string} token
 * @param {string} revision the findings are left out of the answer while this one holds
 */
async function requestReport(token, revision) {
  const abort = new AbortController();
  const timer = setTimeout(() => abort.abort(), PATIENCE_MS);
  try {
    const response = await fetch(`api/page?revision=${revision}`,
      { headers: { Authorization: `Bearer ${token}` }, signal: abort.signal });
    return { status: response.status, body: await response.json() };
  } catch {
    return { status: 0, body: { error: "The daemon does not answer. Trying again; what is shown may be old." } };
  } finally {
    clearTimeout(timer);
  }
}

/** @param {(report: ReportData) => void} show */
export async function followDaemon(show) {
  let token = stored("sessionStorage", "token");
  /** @type {ReportData | undefined} */
  let report;
  for (;;) {
    const { status, body } = await requestReport(token, report?.revision ?? "");
    byId("offline").hidden = status === 200 || status === 401;
    fill(byId("offline"), body.error);
    if (status === 401) {
      token = await askForToken(token && "The daemon did not accept that token.");
      continue;
    }
    if (status === 200) show(report = /** @type {ReportData} */ ({ ...report, ...body }));
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
  }
}
