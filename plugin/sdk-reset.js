// A reset by a mark: the event with which the gateway's own reset ends a conversation. The session keeps its id.
//
// The mark comes before the entry. If the gateway dies in between, the entry is still due, and is reset again.
import { sdk } from "./sdk-calls.js";

/** @import { parseMark } from "./params.js" */
/** @import { SdkSession } from "./sdk-session.js" */
/** @import { Entry } from "./session.js" */

/**
 * Throws a `Refusal` if it changes nothing.
 * @param {SdkSession} session
 * @param {ReturnType<typeof parseMark>} request
 * @returns {Promise<{carried: boolean} | undefined>} With a note, whether that went in.
 */
export async function markIfIdle(session, { expect, reason, note, fields }) {
  const seen = await session.idleEntry(expect); // Spares a busy session the hooks. The call that counts is below.
  const announceEnd = await runHooksBefore(session, seen, reason);
  const carried = await session.changeTranscript(
    { sessionId: seen.sessionId, part: "end" },
    () => session.idleEntry(expect),
    async (transcript, entry) => {
      await transcript.appendMark(reason);
      const isCarried = note !== undefined && !session.isBusy() && (await succeeds(() => transcript.appendMessage(note)));
      await session.beginConversation(entry, fields);
      return isCarried;
    },
  );
  announceEnd();
  return note && { carried };
}

/** @param {() => unknown} work */
async function succeeds(work) {
  try {
    await work();
    return true;
  } catch {
    return false;
  }
}

/**
 * Fires the hook that writes the memory note. It reads the current conversation, so it comes before the mark, and a
 * reset that is then put off leaves a spare note. Gives what fires the plugins' hooks, which only watch.
 * @param {SdkSession} session
 * @param {Entry} entry
 * @param {string} reason
 * @returns {Promise<() => void>}
 */
async function runHooksBefore(session, entry, reason) {
  const { agentId, key, address, config, workspace } = session;
  const { createInternalHookEvent, triggerInternalHook } = sdk("hook-runtime");
  const context = {
    agentId,
    storePath: address.storePath,
    sessionEntry: entry,
    previousSessionEntry: entry,
    commandSource: "sessionwarden",
    cfg: config,
    workspaceDir: workspace,
  };
  await triggerInternalHook(createInternalHookEvent("command", reason, key, context));

  const plugins = sdk("plugin-runtime").getGlobalHookRunner();
  const who = { agentId, sessionKey: key, sessionId: entry.sessionId };
  const read = sdk("session-transcript-runtime").readVisibleSessionTranscriptMessageEntries;
  /** @type {{message: object}[]} */
  const said = plugins?.hasHooks("before_reset") ? await read({ ...address, ...who }) : [];
  const messages = said.map((each) => each.message);
  return () =>
    void succeeds(async () => {
      await plugins?.runBeforeReset({ messages, reason }, { ...who, workspaceDir: workspace });
      await plugins?.runSessionEnd({ ...who, reason, messageCount: messages.length, nextSessionId: who.sessionId }, who);
      await plugins?.runSessionStart({ ...who, resumedFrom: who.sessionId }, who);
    });
}
