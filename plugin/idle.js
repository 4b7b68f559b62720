// The idle test. All of it must stay synchronous: after an await its answer is out of date.
import { admissions, countSubagents, followUps, modelRuns, tickets } from "./internals.js";

/** @import { Expect } from "./params.js" */
/** @import { Entry, Session } from "./session.js" */

/** Why a change was not made. Thrown, because that is how a guard stops the gateway. */
export class Refusal extends Error {
  /** @param {"busy" | "changed" | "interrupted" | "missing" | "protected" | "unsupported"} reason */
  constructor(reason) {
    super(reason);
    this.reason = reason;
  }
}

/**
 * Names are compared without the store's path, so that a difference in its spelling errs towards busy.
 * @param {string[]} names Keys and session ids.
 */
export function isAdmitted(names) {
  for (const [identity, held] of admissions()) {
    if (held.size > 0 && names.includes(JSON.parse(identity)[1])) return true;
  }
  return false;
}

/** Whether a turn runs in any session. The worker sets its pace by this. */
export function hasTurns() {
  return [...admissions().values()].some((turns) => turns.size > 0);
}

/** @param {string} name */
export function hasFollowUps(name) {
  const queue = followUps().get(name);
  return queue !== undefined && (queue.items.length > 0 || queue.inFlight.size > 0 || queue.droppedCount > 0);
}

/**
 * @param {string} key
 * @param {string} sessionId
 */
export function isBusy(key, sessionId) {
  const names = [key, sessionId];
  return (
    isAdmitted(names) ||
    tickets().has(key) ||
    names.some(hasFollowUps) ||
    modelRuns().has(sessionId) ||
    countSubagents(key) > 0
  );
}

/**
 * Stored times can have a fraction, which the worker drops.
 * @param {number | null | undefined} time
 */
function floored(time) {
  return typeof time === "number" ? Math.floor(time) : null;
}

/**
 * @param {Entry} entry
 * @param {Expect} expect
 */
function isAsExpected(entry, expect) {
  return (
    (entry.sessionId ?? null) === expect.sessionId &&
    (entry.lifecycleRevision ?? null) === expect.lifecycleRevision &&
    floored(entry.updatedAt) === floored(expect.updatedAt) &&
    floored(entry.lastInteractionAt) === floored(expect.lastInteractionAt)
  );
}

/**
 * @param {Session} session
 * @param {Entry} entry
 * @param {Expect} expect
 */
export function assertIdle(session, entry, expect) {
  if (session.isBusy(entry.sessionId)) throw new Refusal("busy");
  if (entry.archivedAt !== undefined || !isAsExpected(entry, expect)) throw new Refusal("changed");
}
