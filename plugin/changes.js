// The reset and the archiving, each behind the idle test.
import { setImmediate as freshTick } from "node:timers/promises";
import { assertIdle, Refusal } from "./idle.js";
import { performReset } from "./internals.js";

export async function resetIfIdle(session, reason, expect) {
  let first = true;
  const result = await performReset({
    key: session.key,
    agentId: session.agentId,
    reason,
    commandSource: "sessionwarden",
    assertCurrent() {
      if (first) assertIdle(session.key, session.read(), expect);
      first = false;
    },
  });
  if (!result.ok) throw result.error.code === "UNAVAILABLE" ? new Refusal("busy") : new Error(result.error.message);
}

export async function archiveIfIdle(session, archiveReason, expect) {
  if (session.isMain) throw new Refusal("protected");
  const written = await session.store.patchSessionEntry({
    ...session.at,
    preserveActivity: true,
    async update(entry) {
      await freshTick();
      assertIdle(session.key, entry, expect);
      if (entry.pinnedAt !== undefined || entry.worktree) throw new Refusal("protected");
      return { archivedAt: Date.now(), archiveReason };
    },
  });
  if (!written) throw new Refusal("missing");
}
