// Brings a conversation back through the SDK alone. Nothing that was said is removed, and the source of a replay stays
// where it is. So a restore that a message or a kill cuts short loses nothing, and can be made again.
import { setImmediate as freshTick } from "node:timers/promises";
import { Refusal } from "./idle.js";
import { agentId, entryFields, expect, fields, InvalidParams, storedKey, target, textList } from "./params.js";
import { trialStop } from "./trial-stop.js";

/** @import { Transcript, TranscriptEvent } from "./sdk-calls.js" */
/** @import { SdkSession } from "./sdk-session.js" */
/** @import { Entry } from "./session.js" */

/**
 * Synchronous writes keep every message waiting, at 2 to 9 ms an event. But one that gets in between them cuts the
 * replay short. So a usual conversation goes in whole, and a long one lets the gateway work this often.
 */
const SLICE_MS = 1000;

/** @param {unknown} params */
export function parseCut(params) {
  const given = fields("params", params, ["agentId", "key", "expect", "eventIds", "fields"]);
  return { ...target(given), eventIds: textList("eventIds", given.eventIds), fields: entryFields(given.fields) };
}

/** @param {unknown} params */
export function parseReplay(params) {
  const isNew = Object.hasOwn(Object(params), "entry");
  const given = fields("params", params, ["agentId", "key", "upload", "fields", isNew ? "entry" : "expect"]);
  const agent = agentId(given.agentId);
  const entry = /** @type {Entry | undefined} */ (given.entry);
  if (isNew && typeof entry?.sessionId !== "string") throw new InvalidParams("entry must be an object with a sessionId");
  if (typeof given.upload !== "string") throw new InvalidParams("upload must be a string");
  return {
    agentId: agent,
    key: storedKey(given.key, agent),
    upload: given.upload,
    fields: entryFields(given.fields),
    /** The entry of a key that has no session, or what is expected of the session that it has. */
    into: entry ? { entry } : { expect: expect(given.expect) },
  };
}

/**
 * Undoes a reset, by taking its mark off the end of the transcript.
 * @param {SdkSession} session
 * @param {ReturnType<typeof parseCut>} request
 */
export async function cutIfIdle(session, { expect: expected, eventIds, fields: changes }) {
  const test = () => session.idleEntry(expected);
  const { sessionId } = await test();
  await session.changeTranscript({ sessionId, part: "whole" }, test, async (transcript, entry) => {
    const last = transcript.events.slice(-eventIds.length).map((event) => event.id);
    if (last.join() !== eventIds.join() || (await transcript.removeLast(eventIds)) === 0) throw new Refusal("changed");
    await session.beginConversation(entry, changes);
  });
}

/**
 * Writes `events` behind a new mark or, for a key that has no session, as the transcript of a new entry.
 * @param {SdkSession} session
 * @param {ReturnType<typeof parseReplay> & {events: TranscriptEvent[]}} request
 */
export async function replayIfIdle(session, { into, events, fields: changes }) {
  if (into.expect) {
    const test = () => session.idleEntry(into.expect);
    const { sessionId } = await test();
    return session.changeTranscript({ sessionId, part: "end" }, test, async (transcript, entry) => {
      const mark = await transcript.appendMark("reset");
      await replay(session, transcript, events.map((event) => ({ ...event, parentId: event.parentId ?? mark })));
      await session.beginConversation(entry, changes);
    });
  }
  const created = await create(session, into.entry);
  const test = async () => {
    const entry = await session.fetch();
    if (entry?.sessionId !== created.sessionId || entry.updatedAt !== created.updatedAt) throw new Refusal("changed");
    return entry;
  };
  try {
    return await session.changeTranscript({ sessionId: created.sessionId, part: "end" }, test, async (transcript, entry) => {
      if (transcript.events.length > 0) throw new Refusal("changed");
      await replay(session, transcript, events);
      await session.beginConversation(entry, changes);
    });
  } catch (error) {
    throw error instanceof Refusal ? new Refusal("interrupted") : error;
  }
}

/**
 * It does not take the session's turn: a message that waited there would be dropped, as meant for another session.
 * @param {SdkSession} session
 * @param {Entry} entry
 */
async function create(session, entry) {
  function assertAllowed() {
    if (session.isProtected(undefined)) throw new Refusal("protected");
    if (session.isBusy()) throw new Refusal("busy");
  }

  const created = await session.patch({
    fallbackEntry: entry,
    replaceEntry: true,
    async update(_, { existingEntry }) {
      await trialStop(session.key, "commit");
      await freshTick(); // From here to the commit, no other promise chain is ready to run.
      if (existingEntry) throw new Refusal("changed");
      assertAllowed();
      return entry;
    },
    assertCommitAllowed: assertAllowed,
  });
  if (!created) throw new Refusal("changed");
  return created;
}

/**
 * Adding to a transcript during a turn can fail that turn, so it stops as soon as one begins.
 * @param {SdkSession} session
 * @param {Transcript} transcript
 * @param {TranscriptEvent[]} events
 */
async function replay(session, transcript, events) {
  let sliceBegan = performance.now();
  /* oxlint-disable no-await-in-loop -- Each event needs its parent in the store. */
  for (const event of events) {
    if (performance.now() - sliceBegan > SLICE_MS) {
      await freshTick();
      sliceBegan = performance.now();
    }
    if (session.isBusy()) throw new Refusal("interrupted");
    await transcript.appendEvent(event);
  }
  /* oxlint-enable no-await-in-loop */
}
