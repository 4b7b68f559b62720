// The events for a replay. They come in several calls, as the gateway limits the size of one, and stay in memory only.
import { setTimeout as sleep } from "node:timers/promises";
import { fields, InvalidParams, textList } from "./params.js";

/** @import { TranscriptEvent } from "./sdk-calls.js" */

/** What a worker that has died has sent is dropped after this long. */
const KEPT_MS = 60_000;
/** Well within the time that the worker gives a call. */
const ANSWER_WITHIN_MS = 20_000;

export class Uploads {
  /** @type {Map<string, {events: TranscriptEvent[], expiry: NodeJS.Timeout, outcome?: Promise<object>}>} */
  #byId = new Map();

  /** @param {unknown} params */
  add(params) {
    const { id, events } = fields("params", params, ["id", "events"]);
    if (typeof id !== "string") throw new InvalidParams("id must be a string");
    const parsed = textList("events", events).map(parseEvent);
    const upload = this.#byId.get(id) ?? { events: [], expiry: this.#expire(id) };
    upload.events = upload.events.concat(parsed);
    upload.expiry.refresh();
    this.#byId.set(id, upload);
    return { events: upload.events.length };
  }

  /**
   * Runs `work` once for an upload. If that takes long, the answer says so, and the same call waits for it again.
   * @param {string} id
   * @param {(events: TranscriptEvent[]) => Promise<object>} work
   */
  use(id, work) {
    const upload = this.#byId.get(id);
    if (!upload) throw new InvalidParams("upload must name events that were sent within the last minute");
    if (!upload.outcome) {
      clearTimeout(upload.expiry);
      upload.outcome = work(upload.events.splice(0)).finally(() => this.#expire(id));
    }
    const notYet = sleep(ANSWER_WITHIN_MS, { done: false, reason: "working" }, { ref: false });
    return { ended: upload.outcome, answer: Promise.race([upload.outcome, notYet]) };
  }

  /** @param {string} id */
  #expire(id) {
    return setTimeout(() => this.#byId.delete(id), KEPT_MS).unref();
  }
}

/**
 * The parser's own message would quote the text.
 * @param {string} json
 * @returns {TranscriptEvent}
 */
function parseEvent(json) {
  try {
    return JSON.parse(json);
  } catch {
    throw new InvalidParams("each of events must be JSON");
  }
}
