// The calls of the plugin SDK, under one name each. From 2026.10 on they have asynchronous forms, and the older
// forms are due to go. So the asynchronous one is taken wherever it exists. Nothing is loaded before the first call.
import { gatewayModule } from "./build.js";

/** @import { Address, Entry, Patch, Runtime } from "./session.js" */

/**
 * @typedef {{type: string, id: string, parentId?: string | null}} TranscriptEvent
 * @typedef {Address & {sessionId: string}} TranscriptAddress
 *
 * @typedef {object} CallContext What the gateway gives each method of a plugin.
 * @property {Map<string, {sessionKey?: string, projectSessionActive?: boolean}>} [chatAbortControllers]
 */

/** @param {string} name */
export function sdk(name) {
  return gatewayModule(`plugin-sdk/${name}.js`);
}

/**
 * @param {Record<string, any> | undefined} owner
 * @param {string} name
 * @returns {(...args: any[]) => any} It gives a promise or a value, by the form that exists.
 */
function either(owner, name) {
  return (owner?.[`${name}Async`] ?? owner?.[name])?.bind(owner);
}

/**
 * Whether a turn is on its way or runs. It sees the gateway's `agent` call late, and no sub-agent.
 * @param {string} key
 */
export function hasRun(key) {
  return Boolean(sdk("agent-harness").resolveActiveEmbeddedRunSessionId(key));
}

/**
 * Whether the gateway has accepted a `chat.send` or an `agent` call for the key. It answers those well before
 * `hasRun` sees them.
 * @param {CallContext | undefined} context
 * @param {string} key
 */
export function hasAcceptedCall(context, key) {
  const runs = [...(context?.chatAbortControllers?.values() ?? [])];
  return runs.some((run) => run.sessionKey === key && run.projectSessionActive !== false);
}

/**
 * @param {Address} address
 * @returns {Promise<Entry | undefined>}
 */
export async function readEntry(address) {
  return either(sdk("session-store-runtime"), "getSessionEntry")({ ...address, readConsistency: "latest" });
}

/**
 * The gateway starts no clean-up after it.
 * @param {Address} address
 * @param {Patch & {preserveActivity: boolean}} patch
 * @returns {Promise<Entry | null>}
 */
export function patchEntry(address, { update, assertCommitAllowed, ...options }) {
  const { prepareSessionEntryPatch, patchSessionEntry } = sdk("session-store-runtime");
  const common = { ...address, ...options, skipMaintenance: true };
  if (!prepareSessionEntryPatch) return patchSessionEntry({ ...common, update, assertCommitAllowed });
  const authority = assertCommitAllowed && { kind: "host", assertCurrent: assertCommitAllowed };
  return prepareSessionEntryPatch({ ...common, prepare: update, authority });
}

/** Only the end of a transcript is needed to change its end, and years of it would take long to load. */
const LOADED = { maxEvents: 16, maxBytes: 1 << 20 };

/** A transcript, opened for writing. Where a write is synchronous, it has happened when its method returns. */
export class Transcript {
  #manager;

  /** @param {Record<string, any>} manager */
  constructor(manager) {
    this.#manager = manager;
  }

  /**
   * @param {TranscriptAddress} address
   * @param {string} workspace For the header of a new transcript.
   * @param {"end" | "whole"} part
   */
  static async open(address, workspace, part) {
    const open = either(sdk("agent-sessions").SessionManager, "open");
    return new Transcript(await open(address, workspace, part === "end" ? LOADED : undefined));
  }

  /** @returns {TranscriptEvent[]} What was loaded of the conversation's path, oldest first. */
  get events() {
    return this.#manager.getBranch();
  }

  /**
   * @param {string} reason
   * @returns {string | Promise<string>} The id of the mark.
   */
  appendMark(reason) {
    return either(this.#manager, "appendResetBoundary")(reason);
  }

  /**
   * @param {object} message
   * @returns {unknown}
   */
  appendMessage(message) {
    return either(this.#manager, "appendMessage")(message);
  }

  /**
   * Keeps the event's id, parent and time.
   * @param {TranscriptEvent} event
   * @returns {unknown}
   */
  appendEvent(event) {
    return either(this.#manager, "persist")(event);
  }

  /**
   * In one transaction.
   * @param {string[]} ids
   * @returns {number | Promise<number>} How many were removed.
   */
  removeLast(ids) {
    return either(this.#manager, "removeTrailingEntries")((/** @type {TranscriptEvent} */ event) => ids.includes(event.id));
  }
}

/**
 * A sentence for each call that this gateway lacks.
 * @param {Runtime} runtime
 */
export function missingSdkCalls(runtime) {
  const store = sdk("session-store-runtime");
  const { SessionManager } = sdk("agent-sessions");
  const writes = ["appendResetBoundary", "appendMessage", "persist", "removeTrailingEntries"];
  const calls = {
    "config.current": runtime?.config?.current,
    resolveAgentWorkspaceDir: runtime?.agent?.resolveAgentWorkspaceDir,
    resolveStorePath: runtime?.agent?.session?.resolveStorePath,
    runWithWorkAdmission: runtime?.agent?.session?.runWithWorkAdmission,
    resolveActiveEmbeddedRunSessionId: sdk("agent-harness").resolveActiveEmbeddedRunSessionId,
    getSessionEntry: either(store, "getSessionEntry"),
    patchSessionEntry: store.prepareSessionEntryPatch ?? store.patchSessionEntry,
    "SessionManager.open": either(SessionManager, "open"),
    ...Object.fromEntries(writes.map((name) => [name, either(SessionManager?.prototype, name)])),
  };
  const missing = Object.entries(calls).filter(([, call]) => typeof call !== "function");
  return missing.map(([name]) => `The gateway's plugin SDK lacks ${name}.`);
}
