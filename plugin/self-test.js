// Proves what the changes rely on, by starting each on a key that does not exist and stopping it before it
// writes or fires a hook. A check gives a sentence for each thing that it disproves, and throws if it could
// not be made.
import { randomUUID } from "node:crypto";
import { setImmediate as freshTick } from "node:timers/promises";
import { isAdmitted } from "./idle.js";
import { admissions, callingClient, countSubagents, hasReset, missingInternals, outsideCall, performReset } from "./internals.js";
import { hasSessionSdk, Session } from "./session.js";

/** @import { Runtime } from "./session.js" */

/** Even a reset that is stopped creates the store of a configured agent. For any other agent it only reads. */
const NO_AGENT = "sessionwarden-probe";

/**
 * @param {Runtime} runtime
 * @param {string} agentId
 */
function newProbe(runtime, agentId) {
  return new Session(runtime, agentId, `agent:${agentId}:sessionwarden-probe:${randomUUID()}`);
}

class Stopped extends Error {
  message = "stopped by sessionwarden's self-test, as planned";
}

/** @returns {never} */
function stop() {
  throw new Stopped();
}

/** Stands in for a turn: it asks for admission at once, and runs until it is ended. */
class Turn {
  started = false;
  interrupted = false;
  /** @type {PromiseWithResolvers<void>} */
  #start = Promise.withResolvers();
  /** @type {PromiseWithResolvers<void>} */
  #end = Promise.withResolvers();
  #outcome;

  /** @param {Session} session */
  constructor(session) {
    this.#outcome = session.admit((signal) => {
      signal.addEventListener("abort", () => (this.interrupted = true));
      this.started = true;
      this.#start.resolve();
      return this.#end.promise;
    });
    this.#outcome.catch(() => {}); // An unhandled rejection would end the gateway.
  }

  untilStarted() {
    return Promise.race([this.#start.promise, this.#outcome]);
  }

  async end() {
    this.#end.resolve();
    await Promise.allSettled([this.#outcome]);
  }
}

/**
 * Starts a reset that `guard` has to stop. Tells whether it did.
 * @param {Session} probe
 * @param {() => void} guard
 */
async function isResetStoppedBy(probe, guard) {
  let called = false;
  // A gateway that ignored the guard would go on to create the session and fire the hooks.
  const assertAuthorizedInstance = () => {
    if (!called) stop();
  };
  try {
    const result = await performReset({ key: probe.key, reason: "reset", assertAuthorizedInstance }, () => {
      called = true;
      guard();
    });
    if (!result.ok) throw new Error(result.error.message);
    return false;
  } catch (error) {
    if (error instanceof Stopped) return called;
    throw error;
  }
}

/**
 * The idle test must see a running turn, and be able to stop a reset before that turn notices.
 * @param {Session} probe
 */
async function checkStoppedReset(probe) {
  const failed = [];
  const running = new Turn(probe);
  try {
    await running.untilStarted();
    if (!isAdmitted([probe.key])) failed.push("A running turn cannot be seen.");
    const stopped = await isResetStoppedBy(probe, stop);
    if (!stopped || running.interrupted) failed.push("The idle test cannot stop a reset.");
  } finally {
    await running.end();
  }
  if (isAdmitted([probe.key])) failed.push("A turn that has ended still counts as running.");
  return failed;
}

/**
 * A reset may interrupt turns only in the tick of the guard's first call. A turn that comes later must wait,
 * be seen while it waits, and then run. The guard's second call, once the first turn has ended, stops the reset.
 * @param {Session} probe
 */
async function checkStartedReset(probe) {
  const failed = [];
  const running = new Turn(probe);
  /** @type {Turn | undefined} */
  let late;
  try {
    await running.untilStarted();
    /** @type {PromiseWithResolvers<void>} */
    const guardPassed = Promise.withResolvers();
    // Started here, not in the guard, where the gateway would take the late turn for a part of the reset.
    const arrival = (async () => {
      await guardPassed.promise;
      if (!running.interrupted) failed.push("A turn can start between the idle test and a reset.");
      late = new Turn(probe);
      await freshTick(); // The SDK awaits a few promises before it asks for admission.
      await running.end();
      await late.untilStarted();
    })().catch(() => {}); // A refusal leaves `late` not started.

    let calls = 0;
    let lateWaited = false;
    const stopped = await isResetStoppedBy(probe, () => {
      calls += 1;
      if (calls === 1) return guardPassed.resolve();
      lateWaited = late?.started === false;
      if (!isAdmitted([probe.key])) failed.push("A turn that is waiting to start cannot be seen.");
      return stop();
    });
    if (!stopped) return ["A reset that has begun cannot be stopped."];
    await arrival;
    if (!lateWaited || !late?.started || late.interrupted) {
      failed.push("A turn that arrives during a reset does not wait and then run.");
    }
    return failed;
  } finally {
    await Promise.all([running.end(), late?.end()]);
  }
}

/**
 * No other task may run between an archiving's idle test and its write.
 * @param {Session} probe
 */
async function checkArchiving(probe) {
  let otherTaskRan = false;
  let tested = false;
  try {
    await probe.patch({
      fallbackEntry: { sessionId: randomUUID(), updatedAt: Date.now() },
      async update() {
        const tick = freshTick();
        setImmediate(() => (otherTaskRan = true)); // The very next task after that tick.
        await tick;
        tested = true;
        // JSON has no big integers, so this ends the transaction where `assertCommitAllowed` is ignored.
        return { sessionwardenProbe: 0n };
      },
      assertCommitAllowed: stop,
    });
    return ["An archiving cannot be stopped inside its transaction."];
  } catch (error) {
    if (!tested || !(error instanceof Stopped || error instanceof TypeError)) throw error;
    return otherTaskRan ? ["A message can arrive between the idle test and an archiving."] : [];
  }
}

/**
 * A sender's turn must not have the rights of the worker, in whose call this runs.
 * @param {Session} probe
 */
async function checkRightsOfTurn(probe) {
  if (!callingClient()) return ["The rights of a turn cannot be seen."];
  const inTurn = await outsideCall(() => probe.admit(() => freshTick().then(callingClient)));
  return inTurn ? ["A sender's turn would have the worker's rights."] : [];
}

/** @param {Session} probe */
async function checkAllButArchiving(probe) {
  const missing = missingInternals();
  if (!hasReset() || !(admissions() instanceof Map)) return missing;
  const failed = await checkStoppedReset(probe);
  if (failed.length === 0) failed.push(...(await checkStartedReset(probe)));
  failed.push(...missing);
  if (failed.length === 0 && countSubagents(probe.key) !== 0) failed.push("Sub-agents cannot be counted.");
  if (failed.length === 0) failed.push(...(await checkRightsOfTurn(probe)));
  if (probe.read()) failed.push("The self-test left a session behind.");
  return failed;
}

/**
 * Makes a check once. One that threw, as on a busy store, is made again at the next call.
 * @param {(probe: Session) => Promise<string[]>} check
 */
function once(check) {
  return {
    /** @type {Promise<string[]> | undefined} */
    result: undefined,
    /** @param {Session} probe */
    run(probe) {
      return (this.result ??= check(probe).catch((error) => {
        this.result = undefined;
        throw error;
      }));
    },
  };
}

/** The self-test of one load of the plugin. */
export class SelfTest {
  #allButArchiving = once(checkAllButArchiving);
  #archiving = once(checkArchiving);

  /**
   * What was disproved; empty if all is well. Checking the archiving would create a store where there is none,
   * so it waits for a call that knows of one. Every call that could change a session does.
   * @param {Runtime} runtime
   * @param {string} agentId
   * @param {string} [key] The session that is about to be changed.
   */
  async failures(runtime, agentId, key) {
    if (!hasSessionSdk(runtime)) return ["The gateway's plugin SDK lacks the session functions."];
    const failed = await this.#allButArchiving.run(newProbe(runtime, NO_AGENT));
    if (failed.length > 0) return failed;
    const probe = newProbe(runtime, agentId);
    const canRun = this.#archiving.result || new Session(runtime, agentId, key ?? probe.key).isStoreKnownToExist();
    return canRun ? this.#archiving.run(probe) : [];
  }
}
