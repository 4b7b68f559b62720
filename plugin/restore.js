// Gives a key an entry whose transcript the worker has put into the store already, or takes an archiving back.
import { setImmediate as freshTick } from "node:timers/promises";
import { HELD } from "./holds.js";
import { assertIdle, Refusal } from "./idle.js";
import { agentId, expect, fields, InvalidParams, storedKey, target } from "./params.js";

/** @import { Entry, Session } from "./session.js" */

/** @param {unknown} params */
export function parseRestore(params) {
  const given = fields("params", params, ["agentId", "key", "expect", "entry", "expiresAt"]);
  const agent = agentId(given.agentId);
  const entry = /** @type {Entry & {visibility?: string}} */ (given.entry);
  if (typeof entry?.sessionId !== "string" || typeof entry.updatedAt !== "number") {
    throw new InvalidParams("entry must be an object with a sessionId and an updatedAt");
  }
  if (typeof given.expiresAt !== "number") throw new InvalidParams("expiresAt must be a number of milliseconds");
  return {
    agentId: agent,
    key: storedKey(given.key, agent),
    /** Null if the key must have no session. */
    expect: given.expect === null ? null : expect(given.expect),
    entry,
    expiresAt: given.expiresAt,
  };
}

/**
 * Throws a `Refusal` if it changes nothing.
 * @param {Session} session
 * @param {ReturnType<typeof parseRestore>} request
 */
export async function restoreIfIdle(session, { expect: expected, entry, expiresAt }) {
  /** @param {Entry | undefined} existing */
  function assertAllowed(existing) {
    // The worker may by now have given up on the call, and taken the transcript away.
    if (Date.now() >= expiresAt) throw new Refusal("busy");
    if (session.isProtected(existing)) throw new Refusal("protected");
    if (existing && expected) assertIdle(session, existing, expected);
    else if (existing || expected) throw new Refusal("changed");
    if (session.isBusy(entry.sessionId)) throw new Refusal("busy");
  }

  let seen = session.read();
  assertAllowed(seen); // Spares the store a write lock. The calls that count are those below.
  const replaced = session.patch({
    fallbackEntry: entry,
    replaceEntry: true,
    async update(_, { existingEntry }) {
      await freshTick(); // From here to the commit, no other promise chain is ready to run.
      assertAllowed((seen = existingEntry));
      return entry;
    },
    assertCommitAllowed: () => assertAllowed(seen),
  });
  // The gateway drops the visibility with a change of session id, which would show a draft to everyone.
  // This write is next in the store's queue.
  const { visibility } = entry;
  /** @param {Entry} written */
  async function hide(written) {
    if (written.sessionId !== entry.sessionId) throw new Refusal("changed");
    return { visibility };
  }
  await Promise.all([replaced, expected && visibility ? session.patch({ update: hide }) : undefined]);
}

/** @param {unknown} params */
export function parseUnarchive(params) {
  const given = fields("params", params, ["agentId", "key", "expect", "held"]);
  if (typeof given.held !== "boolean") throw new InvalidParams("held must be true or false");
  return { ...target(given), held: given.held };
}

/**
 * Unlike the gateway's own call, it keeps `updatedAt`, and so the session's place in the list. The pin goes into the
 * same write, because the gateway's clean-up follows that at once. Throws a `Refusal` if it changes nothing.
 * @param {Session} session
 * @param {ReturnType<typeof parseUnarchive>} request
 */
export async function unarchiveIfIdle(session, { expect: expected, held }) {
  if (!(await session.fetch())) throw new Refusal("missing"); // Or a store that does not exist would be created.
  const written = await session.patch({
    async update({ archivedAt, ...entry }) {
      if (archivedAt === undefined) throw new Refusal("changed");
      assertIdle(session, entry, expected);
      const pinnedAt = entry.pinnedAt ?? (held ? HELD : undefined);
      return { archivedAt: undefined, archiveReason: undefined, archivedBy: undefined, pinnedAt };
    },
  });
  if (!written) throw new Refusal("missing");
}
