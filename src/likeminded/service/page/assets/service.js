// Asking the service. Paths are relative, for a proxy's prefix. The token is kept in memory alone.

const PATIENCE_SECONDS = 30;

let token = "";

/** What `GET /model` said, with `isRatings` and `hasGroups`. */
export const model = {};

/** Why a request failed, in words for the page. `field` and `status` are the service's own, if it replied. */
class Failure extends Error {
  constructor(message, { field, status } = {}) {
    super(message);
    Object.assign(this, { field, status, isFinal: status === 409 || status === 422 });
  }
}

export function useToken(given) {
  token = /^[!-~]+$/.test(given) ? given : ""; // A header can hold nothing else, and neither can a token.
}

export async function readModel() {
  const description = await ask("model");
  const isRatings = description.kind === "SharedInterests";
  const hasGroups =
    !isRatings && (await ask("search", { kind: "groups", text: "", k: 1 })).results.length > 0;
  Object.assign(model, description, { isRatings, hasGroups });
}

/** The reply to a POST of `body`, or without one to a GET. It fails only with a `Failure`. */
export async function ask(path, body, signal) {
  const timeout = AbortSignal.timeout(1000 * PATIENCE_SECONDS);
  let response, text;
  try {
    response = await fetch(path, {
      method: body ? "POST" : "GET",
      headers: { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) },
      body: JSON.stringify(body),
      signal: signal ? AbortSignal.any([signal, timeout]) : timeout,
    });
    text = await response.text();
  } catch {
    if (timeout.aborted) throw new Failure(`The service gave no answer within ${PATIENCE_SECONDS} seconds.`);
    throw new Failure(
      "The connection to the service failed. Check that it is running, and that you are online.",
    );
  }
  const reply = parsed(text);
  if (response.ok && reply) return reply;
  const [fault] = Array.isArray(reply?.detail) ? reply.detail : [];
  if (fault?.message) throw new Failure(fault.message, { field: fault.field, status: response.status });
  throw new Failure(fromProxy(response.status));
}

/** The title of each of these items that has one, by id. Ids serve as well, so a failure gives none. */
export async function titlesOf(ids, signal) {
  const reply = ids.length && (await ask("titles", { item_ids: ids }, signal).catch(() => null));
  return new Map((reply?.results ?? []).filter((row) => row.title).map((row) => [row.item_id, row.title]));
}

function parsed(text) {
  try {
    return JSON.parse(text);
  } catch {
    return null;
  }
}

function fromProxy(status) {
  if (status === 504) return "The service took too long for the proxy in front of it (HTTP 504).";
  if (status >= 500)
    return `The proxy in front of the service could not reach it (HTTP ${status}). It may be restarting.`;
  return `A proxy or a sign-in page replied in place of the service (HTTP ${status}). Try reloading.`;
}
