// One session in the gateway's store, reached through the plugin SDK.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { isBusy, Refusal } from "./idle.js";
import { sdkPatch } from "./internals.js";

/**
 * @typedef {object} Entry
 * @property {string} sessionId
 * @property {number} [updatedAt]
 * @property {number} [lastInteractionAt]
 * @property {string} [lifecycleRevision]
 * @property {string} [spawnedBy]
 * @property {number} [archivedAt]
 * @property {{id?: string}} [archivedBy]
 * @property {number} [pinnedAt]
 * @property {object} [worktree]
 * @property {boolean} [incognito]
 * @property {boolean} [modelSelectionLocked]
 * @property {boolean} [initializationPending]
 * @property {object} [providerReview]
 *
 * @typedef {object} Patch
 * @property {(entry: Entry, context: {existingEntry?: Entry}) => Promise<object>} update Gives the fields to change.
 * @property {() => void} [assertCommitAllowed] Runs inside the transaction. 2026.8 ignores it.
 * @property {Entry} [fallbackEntry] Stands in for an entry that does not exist.
 * @property {true} [replaceEntry] What `update` gives is the whole entry.
 *
 * @typedef {{agentId: string, sessionKey: string, storePath: string}} Address
 * @typedef {{session?: {store?: string, mainKey?: string, scope?: string}}} Config
 *
 * @typedef {object} Store
 * @property {(store: string | undefined, of: {agentId: string}) => string} resolveStorePath
 * @property {(at: Address & {readConsistency: "latest"}) => Entry | undefined} getSessionEntry
 * @property {(at: Address & Patch & {preserveActivity: true, skipMaintenance?: true}) => Promise<Entry | null>} patchSessionEntry
 * @property {<T>(at: Address & {signal?: AbortSignal}, run: (signal: AbortSignal) => Promise<T>) => Promise<T>} runWithWorkAdmission
 *
 * @typedef {object} Runtime
 * @property {{session: Store} & Record<"resolveAgentDir" | "resolveAgentWorkspaceDir", (config: Config, agentId: string) => string>} agent
 * @property {{current: () => Config}} config
 */

/** @param {Runtime} runtime */
export function hasSessionSdk(runtime) {
  const store = runtime?.agent?.session;
  return [
    runtime?.config?.current,
    runtime?.agent?.resolveAgentDir,
    store?.resolveStorePath,
    store?.getSessionEntry,
    store?.patchSessionEntry,
    store?.runWithWorkAdmission,
  ].every((each) => typeof each === "function");
}

/**
 * A conflict means that the transaction found a newer entry than the one that `update` was given.
 * @param {Error | undefined} error
 * @returns {never}
 */
export function asRefusal(error) {
  throw error?.name === "SqliteSessionMutationConflictError" ? new Refusal("changed") : error;
}

export class Session {
  #agent;
  #config;
  #address;

  /**
   * @param {Runtime} runtime
   * @param {string} agentId
   * @param {string} key
   */
  constructor(runtime, agentId, key) {
    this.agentId = agentId;
    this.key = key;
    this.#agent = runtime.agent;
    this.#config = runtime.config.current();
    const storePath = this.#agent.session.resolveStorePath(this.#config.session?.store, { agentId });
    this.#address = { agentId, sessionKey: key, storePath };
  }

  get address() {
    return this.#address;
  }

  get #mainKey() {
    return `agent:${this.agentId}:${this.#config.session?.mainKey?.trim().toLowerCase() || "main"}`;
  }

  get isMain() {
    return this.key === "global" || this.key === this.#mainKey;
  }

  /** Whether the gateway takes the key for another one: a main key from before `mainKey` or `scope` was set. */
  get #isAlias() {
    const current = this.#config.session?.scope === "global" ? "global" : this.#mainKey;
    return this.key !== current && [`agent:${this.agentId}:main`, this.#mainKey].includes(this.key);
  }

  /**
   * Whether its conversation must not be changed. The gateway would reset some other session in place of an alias,
   * delete an incognito one, and refuse one that is locked or paused.
   * @param {Entry | undefined} entry
   */
  isProtected(entry) {
    const isPaused = entry?.providerReview || entry?.initializationPending;
    return this.#isAlias || Boolean(entry?.incognito || entry?.modelSelectionLocked || isPaused);
  }

  /** @param {string} sessionId */
  isBusy(sessionId) {
    return isBusy(this.key, sessionId);
  }

  /** A custom `session.store` is recognised only by this session being in it. */
  isStoreKnownToExist() {
    const usual = join(this.#agent.resolveAgentDir(this.#config, this.agentId), "openclaw-agent.sqlite");
    return (!this.#config.session?.store && existsSync(usual)) || this.read() !== undefined;
  }

  read() {
    return this.#agent.session.getSessionEntry({ ...this.#address, readConsistency: "latest" });
  }

  /** As `read`, for a caller that need not have the entry in the same tick. */
  async fetch() {
    return this.read();
  }

  /**
   * Keeps `updatedAt`. Gives null if there is no entry, and creates the store if there is none.
   * @param {Patch} patch
   */
  patch(patch) {
    return this.#agent.session.patchSessionEntry({ ...this.#address, ...patch, preserveActivity: true }).catch(asRefusal);
  }

  /**
   * As `patch`, but the gateway starts no clean-up after it. That could take a session which is next in line for a pin.
   * @param {Patch} patch
   */
  patchWithoutCleanup(patch) {
    return sdkPatch()({ ...this.#address, ...patch, preserveActivity: true, skipMaintenance: true }).catch(asRefusal);
  }

  /**
   * Runs `work` as the gateway runs a turn. The signal tells when it is interrupted.
   * @template T
   * @param {(signal: AbortSignal) => Promise<T>} work
   * @param {AbortSignal} [signal] Gives up the wait for admission.
   */
  admit(work, signal) {
    return this.#agent.session.runWithWorkAdmission({ ...this.#address, signal }, work);
  }
}
