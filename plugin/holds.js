// The worker's own pin. It needs no idle test: the gateway too pins a session in the middle of a turn.
import { Refusal } from "./idle.js";

/** @import { Session } from "./session.js" */

/** The `pinnedAt` of a hold. No person's pin has it, and the gateway's list does not move such a session up. */
export const HELD = 0;

/**
 * Throws a `Refusal` if it changes nothing. A person's pin is never touched.
 * @param {Session} session
 * @param {boolean} held
 */
export async function setHeld(session, held) {
  if (!(await session.fetch())) throw new Refusal("missing"); // Or a store that does not exist would be created.
  const written = await session.patchWithoutCleanup({
    async update(entry) {
      const isAsExpected = held ? entry.pinnedAt === undefined && entry.archivedAt === undefined : entry.pinnedAt === HELD;
      if (!isAsExpected) throw new Refusal("changed");
      return { pinnedAt: held ? HELD : undefined };
    },
  });
  if (!written) throw new Refusal("missing");
}
