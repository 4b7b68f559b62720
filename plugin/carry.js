// Puts a note into the conversation that a reset has just begun.
import { sdkAppend } from "./internals.js";

/** @import { Session } from "./session.js" */

/**
 * Adding to a transcript during a turn can fail that turn. So the note goes in while the reset still keeps turns
 * waiting, or else only if the session is idle. That is tested inside the transaction.
 * @param {Session} session
 * @param {string} sessionId
 * @param {object} note
 * @param {() => boolean} areTurnsWaiting
 * @returns {Promise<boolean>} Whether it went in. It never rejects, as the reset has been made either way.
 */
export async function appendNote(session, sessionId, note, areTurnsWaiting) {
  try {
    const result = await sdkAppend()({
      ...session.address,
      sessionId,
      message: note,
      prepareMessageAfterIdempotencyCheck: (message) =>
        areTurnsWaiting() || !session.isBusy(sessionId) ? message : undefined,
    });
    return result !== undefined;
  } catch {
    return false;
  }
}
