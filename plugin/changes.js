// The reset and the archiving, each behind the idle test. Both throw a `Refusal` if they change nothing.
import { setImmediate as freshTick } from "node:timers/promises";
import { appendNote } from "./carry.js";
import { HELD } from "./holds.js";
import { assertIdle, Refusal } from "./idle.js";
import { performReset } from "./internals.js";
import { trialStop } from "./trial-stop.js";

/** @import { Expect } from "./params.js" */
/** @import { Entry, Session } from "./session.js" */

/** The gateway knows no such reason. It keeps who archived a session, and drops that when it revives it. */
const BEFORE_DELETE = { archiveReason: "manual", archivedBy: { type: "system", id: "sessionwarden-delete" } };

/**
 * @param {Session} session
 * @param {string} reason
 * @param {Expect} expect
 * @param {object} [note] The first message of the new conversation.
 * @returns {Promise<{carried: boolean} | undefined>} With a note, whether that went in.
 */
export async function resetIfIdle(session, reason, expect, note) {
  function assertAllowed() {
    const entry = session.read();
    if (!entry) throw new Refusal("missing");
    if (session.isProtected(entry)) throw new Refusal("protected");
    assertIdle(session, entry, expect);
  }

  assertAllowed(); // Spares a busy session the fence. The call that counts is the guard's.
  let passed = false;
  let hasEnded = false;
  /** @type {PromiseWithResolvers<{sessionId: string}>} */
  const commit = Promise.withResolvers();
  // Started here, not in the callback, where the gateway would take the note for a part of its own write.
  const carrying = note && commit.promise.then(({ sessionId }) => appendNote(session, sessionId, note, () => !hasEnded));
  const params = { key: session.key, agentId: session.agentId, reason, onCommitted: commit.resolve };
  const result = await performReset(params, () => {
    // Later calls come after the interruption, when a message that arrives only waits.
    if (!passed) assertAllowed();
    passed = true;
  }).finally(() => (hasEnded = true));
  if (!result.ok) throw result.error.code === "UNAVAILABLE" ? new Refusal("busy") : new Error(result.error.message);
  commit.resolve(result.entry);
  return carrying && { carried: await carrying };
}

/**
 * @param {Session} session
 * @param {string} archiveReason
 * @param {Expect} expect
 */
export async function archiveIfIdle(session, archiveReason, expect) {
  /**
   * @param {Entry | undefined} entry
   * @returns {Entry}
   */
  function allowed(entry) {
    if (!entry) throw new Refusal("missing");
    // The gateway's own archiving refuses the first, and has more to do for the others.
    if (session.isMain || (entry.pinnedAt ?? HELD) !== HELD || entry.worktree) throw new Refusal("protected");
    // The operator may keep a session that is archived only on its way to deletion.
    const callsOffDeletion = archiveReason === "manual" && entry.archivedBy?.id === BEFORE_DELETE.archivedBy.id;
    assertIdle(session, callsOffDeletion ? { ...entry, archivedAt: undefined } : entry, expect);
    return entry;
  }

  let seen = allowed(await session.fetch()); // Spares the store a write lock. The calls that count are those below.
  const written = await session.patch({
    async update(entry) {
      await trialStop(session.key, "commit");
      await freshTick(); // From here to the commit, no other promise chain is ready to run.
      seen = allowed(entry);
      const why = archiveReason === "before-delete" ? BEFORE_DELETE : { archiveReason, archivedBy: undefined };
      return { archivedAt: Date.now(), ...why, pinnedAt: undefined };
    },
    assertCommitAllowed() {
      allowed(seen);
    },
  });
  if (!written) throw new Refusal("missing");
}
