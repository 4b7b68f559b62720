// One session, reached through the plugin SDK alone.
//
// Up to 2026.9 a write is made in the tick of the last look at the signs of a turn. Later
// gateways write on another thread, but they let a plugin take the session's turn, behind which messages wait.
import { randomUUID } from "node:crypto";
import { setImmediate as freshTick } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import { assertIdle, Refusal } from "./idle.js";
import { hasAcceptedCall, hasRun, patchEntry, readEntry, Transcript } from "./sdk-calls.js";
import { asRefusal, Session } from "./session.js";
import { trialStop } from "./trial-stop.js";

/** @import { Expect } from "./params.js" */
/** @import { CallContext } from "./sdk-calls.js" */
/** @import { Entry, Patch, Runtime } from "./session.js" */

/** The session was idle a moment ago, so a longer wait for its turn means that a message has come first. */
const TURN_WAIT_MS = 2000;

/** @type {boolean | undefined} */
let admissionTakesTurn;

export class SdkSession extends Session {
  #runtime;
  #context;
  /** @type {AbortSignal | undefined} Set while it has the session's turn. */
  #turn;

  /**
   * @param {Runtime} runtime
   * @param {string} agentId
   * @param {string} key
   * @param {CallContext} [context]
   */
  constructor(runtime, agentId, key, context) {
    super(runtime, agentId, key);
    this.#runtime = runtime;
    this.#context = context;
    this.config = runtime.config.current();
    this.workspace = runtime.agent.resolveAgentWorkspaceDir(this.config, agentId);
  }

  /** While it has the turn, the gateway's sign shows only that. A message that interrupts takes the turn away. */
  isBusy() {
    return this.#turn ? this.#turn.aborted : hasRun(this.key) || hasAcceptedCall(this.#context, this.key);
  }

  fetch() {
    return readEntry(this.address);
  }

  /** @param {Patch} patch */
  patch(patch) {
    return patchEntry(this.address, { ...patch, preserveActivity: true }).catch(asRefusal);
  }

  /** @param {Patch} patch */
  patchWithoutCleanup(patch) {
    return this.patch(patch);
  }

  /**
   * The entry, if its conversation may be changed. A write that follows with no await is safe.
   * @param {Expect} expect
   */
  async idleEntry(expect) {
    const entry = await this.fetch();
    if (!entry) throw new Refusal("missing");
    if (this.isProtected(entry)) throw new Refusal("protected");
    assertIdle(this, entry, expect);
    return entry;
  }

  /**
   * Runs `write` right after the last test for idleness.
   * @template T
   * @param {{sessionId: string, part: "end" | "whole"}} transcript
   * @param {() => Promise<Entry>} test
   * @param {(transcript: Transcript, entry: Entry) => Promise<T>} write
   * @returns {Promise<T>}
   */
  changeTranscript({ sessionId, part }, test, write) {
    return this.#inTurn(async () => {
      const transcript = await Transcript.open({ ...this.address, sessionId }, this.workspace, part);
      await trialStop(this.key, "commit");
      await freshTick(); // From here to the write, no other promise chain is ready to run.
      const entry = await test();
      if (this.isBusy()) throw new Refusal("busy");
      return write(transcript, entry);
    });
  }

  /**
   * Starts the entry's clocks, once its transcript has been changed. A turn may have begun since, so a field that
   * it has written stays. The id and the revision stay too: a turn that has begun dies if either changes.
   * @param {Entry} before
   * @param {Record<string, unknown>} fields
   */
  async beginConversation(before, fields) {
    await trialStop(this.key, "entry");
    await patchEntry(this.address, {
      preserveActivity: false,
      async update(entry) {
        const changes = Object.entries({ ...fields, sessionStartedAt: Date.now() });
        const isUntouched = (/** @type {string} */ name) => isDeepStrictEqual(Reflect.get(entry, name), Reflect.get(before, name));
        return entry.sessionId === before.sessionId ? Object.fromEntries(changes.filter(([name]) => isUntouched(name))) : {};
      },
    });
  }

  /**
   * @template T
   * @param {() => Promise<T>} work
   * @returns {Promise<T>}
   */
  async #inTurn(work) {
    if (!(await this.#canTakeTurn())) return work();
    if (this.isBusy()) throw new Refusal("busy");
    const waiting = new AbortController();
    const timer = setTimeout(() => waiting.abort(), TURN_WAIT_MS);
    try {
      return await this.admit((signal) => {
        clearTimeout(timer);
        this.#turn = signal;
        return work();
      }, waiting.signal);
    } catch (error) {
      throw waiting.signal.aborted ? new Refusal("busy") : error;
    } finally {
      clearTimeout(timer);
      this.#turn = undefined;
    }
  }

  /** Where an admission is the session's turn, the sign of a turn shows it. Tried once, on a key that does not exist. */
  async #canTakeTurn() {
    if (admissionTakesTurn === undefined) {
      const probe = new Session(this.#runtime, this.agentId, `agent:${this.agentId}:sessionwarden-probe:${randomUUID()}`);
      admissionTakesTurn = await probe.admit(async () => hasRun(probe.key));
    }
    return admissionTakesTurn;
  }
}
