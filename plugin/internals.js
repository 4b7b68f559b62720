// What the plugin takes from the gateway beyond the plugin SDK: four process-wide tables, which are only
// read, three functions, and the async context of a call. None has a hashed name. Nothing is loaded before the first call.
import { gatewayModule } from "./build.js";

/**
 * @typedef {object} ResetParams
 * @property {string} key
 * @property {string} [agentId]
 * @property {string} reason
 * @property {(next: {sessionId: string}) => void} [onCommitted] Called while turns are still kept waiting.
 * @property {() => void} [assertAuthorizedInstance] Called right after each call of the guard.
 *
 * @typedef {{ok: true, entry: {sessionId: string}} | {ok: false, error: {code: string, message: string}}} ResetResult
 * @typedef {{items: unknown[], inFlight: Set<unknown>, droppedCount: number}} FollowUpQueue
 */

/** @param {string} name */
function shared(name) {
  return Reflect.get(globalThis, Symbol.for(`openclaw.${name}`));
}

/**
 * Turns that run or wait to, by the JSON text of `[store path, key or session id]`.
 * @returns {Map<string, Set<unknown>>}
 */
export function admissions() {
  return shared("sessionLifecycleAdmissionState")?.activeAdmissions;
}

/**
 * Channel messages on their way to an admission, by key. A message holds its ticket from before it reads
 * the entry, and decides from that copy whether to revive an archived session.
 * @returns {Map<string, unknown>}
 */
export function tickets() {
  return shared("replyAdmissionTickets")?.tails;
}

/**
 * Messages queued behind a turn, by key. Between two turns they may hold no admission, and a reset drops them.
 * @returns {Map<string, FollowUpQueue>}
 */
export function followUps() {
  return shared("followupQueues");
}

/**
 * Model runs, by session id. A reset aborts them, with or without an admission.
 * @returns {Map<string, unknown>}
 */
export function modelRuns() {
  return shared("embeddedRunState")?.activeRuns;
}

/**
 * The client whose call this code runs in. What a tool or a plugin asks of the gateway from here has that client's rights.
 * @returns {{connect?: {client?: {mode?: string}}} | undefined}
 */
export function callingClient() {
  return gatewayModule("plugin-sdk/plugin-runtime.js").getPluginRuntimeGatewayRequestScope?.()?.client ?? undefined;
}

/**
 * Runs `work`, and all that it starts, with no calling client. A context saved when the plugin was loaded would not do,
 * as an admin's call may have loaded it.
 * @template T
 * @param {() => T} work
 * @returns {T}
 */
export function outsideCall(work) {
  const frames = shared("pluginInstanceInvocation"); // From 2026.9.5 on, the client is a part of the frame.
  if (frames?.runFrame) return frames.runFrame(undefined, work);
  const scopes = shared("pluginRuntimeGatewayRequestScope");
  if (scopes?.run) return scopes.run(undefined, work);
  return work(); // The self-test fails on such a gateway.
}

/** @returns {(params: object) => Promise<ResetResult>} */
function resetFunction() {
  return gatewayModule("sessions.runtime.js").performGatewaySessionReset;
}

export function hasReset() {
  return typeof resetFunction() === "function";
}

/**
 * The SDK's own patch. The one in a plugin's `runtime` drops `skipMaintenance`.
 * @returns {import("./session.js").Store["patchSessionEntry"]}
 */
export function sdkPatch() {
  return gatewayModule("plugin-sdk/session-store-runtime.js").patchSessionEntry;
}

/**
 * The SDK's writer of a transcript. It gives nothing if the message was turned down at the last moment.
 * @returns {(params: {sessionId: string, message: object, prepareMessageAfterIdempotencyCheck: (message: object) => object | undefined}) => Promise<object | undefined>}
 */
export function sdkAppend() {
  return gatewayModule("plugin-sdk/session-transcript-runtime.js").appendSessionTranscriptMessageByIdentity;
}

/** @returns {(key: string) => number} */
function subagentCounter() {
  return gatewayModule("run-subagent-registry.runtime.js").countActiveDescendantRuns;
}

/**
 * The reset that `sessions.reset` makes, hooks included. It first calls `guard` behind the session's fence,
 * with no await between that and its interruption of running turns. If that call throws, nothing is touched.
 * @param {ResetParams} params
 * @param {() => void} guard
 */
export function performReset(params, guard) {
  return resetFunction()({ ...params, commandSource: "sessionwarden", assertCurrent: guard });
}

/**
 * The live sub-agents below a session, at any depth and in any agent, as `sessions.list` counts them.
 * @param {string} key
 */
export function countSubagents(key) {
  return subagentCounter()(key);
}

/**
 * Loads the internals, and says which of them this gateway lacks.
 * @returns {string[]}
 */
export function missingInternals() {
  const missing = [];
  if (!hasReset()) missing.push("The gateway's reset was not found.");
  if (typeof subagentCounter() !== "function") missing.push("The gateway's list of sub-agents was not found.");
  if (typeof sdkPatch() !== "function") missing.push("The gateway's patch of an entry was not found.");
  const tables = Object.entries({
    "running turns": admissions,
    "arriving messages": tickets,
    "queued messages": followUps,
    "model runs": modelRuns,
  });
  const absent = () => tables.filter(([, table]) => !(table() instanceof Map));
  // The gateway makes some of the tables only when its first message loads this file.
  if (absent().length > 0) gatewayModule("agent-runner.runtime.js");
  return [...missing, ...absent().map(([name]) => `The gateway's table of ${name} was not found.`)];
}
