// Checks the methods' parameters. Messages name the field and never repeat its value.

/**
 * What the caller saw of a session. Null means that the entry had no such field.
 * @typedef {object} Expect
 * @property {string | null} sessionId
 * @property {number | null} updatedAt
 * @property {number | null} lastInteractionAt
 * @property {string | null} lifecycleRevision
 */

export class InvalidParams extends Error {}

const RESET_REASONS = ["reset", "new"];
const ARCHIVE_REASONS = ["age-retention", "active-session-cap", "stale-dashboard", "manual", "before-delete"];
/** An agent id as the gateway stores it. It would map any other spelling to some other agent. */
const AGENT_ID = /^[a-z0-9_][a-z0-9_-]{0,63}$/;

/** @param {unknown} params */
export function parseSelfTest(params) {
  return { agentId: agentId(fields("params", params, ["agentId"]).agentId) };
}

/**
 * @param {unknown} params
 * @param {string[]} [more] Further fields, which the caller checks.
 */
export function parseReset(params, more = []) {
  const optional = Object.hasOwn(Object(params), "note") ? ["note"] : [];
  const given = fields("params", params, ["agentId", "key", "reason", "expect", ...optional, ...more]);
  const note = /** @type {{role?: unknown} | undefined} */ (given.note);
  if (note !== undefined && note?.role !== "custom") throw new InvalidParams("note must be a message of role custom");
  return { ...target(given), reason: oneOf("reason", given.reason, RESET_REASONS), note };
}

/** @param {unknown} params */
export function parseMark(params) {
  return { ...parseReset(params, ["fields"]), fields: entryFields(Object(params).fields) };
}

/**
 * The fields to set in an entry. Null removes one.
 * @param {unknown} value
 * @returns {Record<string, unknown>}
 */
export function entryFields(value) {
  if (typeof value !== "object" || value === null || "sessionId" in value || "lifecycleRevision" in value) {
    throw new InvalidParams("fields must be an object without sessionId and lifecycleRevision");
  }
  return Object.fromEntries(Object.entries(value).map(([name, each]) => [name, each ?? undefined]));
}

/**
 * @param {string} name
 * @param {unknown} value
 * @returns {string[]}
 */
export function textList(name, value) {
  if (Array.isArray(value) && value.every((each) => typeof each === "string")) return value;
  throw new InvalidParams(`${name} must be a list of strings`);
}

/** @param {unknown} params */
export function parseArchive(params) {
  const given = fields("params", params, ["agentId", "key", "archiveReason", "expect"]);
  return { ...target(given), archiveReason: oneOf("archiveReason", given.archiveReason, ARCHIVE_REASONS) };
}

/** @param {unknown} params */
export function parseHold(params) {
  const given = fields("params", params, ["agentId", "key", "held"]);
  const agent = agentId(given.agentId);
  if (typeof given.held !== "boolean") throw new InvalidParams("held must be true or false");
  return { agentId: agent, key: storedKey(given.key, agent), held: given.held };
}

/** @param {Record<string, unknown>} given */
export function target(given) {
  const agent = agentId(given.agentId);
  return { agentId: agent, key: storedKey(given.key, agent), expect: expect(given.expect) };
}

/**
 * @param {string} name
 * @param {unknown} value
 * @param {string[]} names
 */
export function fields(name, value, names) {
  const isObject = typeof value === "object" && value !== null;
  if (!isObject || Object.keys(value).length !== names.length || !names.every((each) => each in value)) {
    throw new InvalidParams(`${name} must be an object with exactly these fields: ${names.join(", ")}`);
  }
  return /** @type {Record<string, unknown>} */ (value);
}

/** @param {unknown} value */
export function agentId(value) {
  if (typeof value === "string" && AGENT_ID.test(value)) return value;
  throw new InvalidParams("agentId must be an agent's id, in lower case");
}

/**
 * @param {unknown} value
 * @param {string} agent
 */
export function storedKey(value, agent) {
  const prefix = `agent:${agent}:`;
  if (typeof value === "string" && value === value.trim()) {
    if (value === "global" || (value.startsWith(prefix) && value !== prefix)) return value;
  }
  throw new InvalidParams('key must be "global" or a full session key of the agent that agentId names');
}

/**
 * @param {string} name
 * @param {unknown} value
 * @param {string[]} choices
 */
function oneOf(name, value, choices) {
  if (typeof value === "string" && choices.includes(value)) return value;
  throw new InvalidParams(`${name} must be one of: ${choices.join(", ")}`);
}

/**
 * @param {unknown} value
 * @returns {Expect}
 */
export function expect(value) {
  const given = fields("expect", value, ["sessionId", "updatedAt", "lastInteractionAt", "lifecycleRevision"]);
  return {
    sessionId: textOrNull("expect.sessionId", given.sessionId),
    updatedAt: timeOrNull("expect.updatedAt", given.updatedAt),
    lastInteractionAt: timeOrNull("expect.lastInteractionAt", given.lastInteractionAt),
    lifecycleRevision: textOrNull("expect.lifecycleRevision", given.lifecycleRevision),
  };
}

/**
 * @param {string} name
 * @param {unknown} value
 */
function textOrNull(name, value) {
  if (value === null || typeof value === "string") return value;
  throw new InvalidParams(`${name} must be a string or null`);
}

/**
 * @param {string} name
 * @param {unknown} value
 */
function timeOrNull(name, value) {
  if (value === null || (typeof value === "number" && Number.isFinite(value))) return value;
  throw new InvalidParams(`${name} must be a number of milliseconds or null`);
}
