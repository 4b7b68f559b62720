// Messages to a chat that take no model turn and touch no session. The plugin SDK alone sends them, so they need no
// trial of the build. Whom to tell, and what, is for the worker to decide.
import { fields, InvalidParams } from "./params.js";
import { sdk } from "./sdk-calls.js";

/** @typedef {{sent: boolean, error?: string}} Delivery */

/** Far more than the worker sends between a lost answer and its next try. */
const REMEMBERED = 32;

/**
 * Never throws. The channel renders `text` as Markdown.
 * @param {object} cfg The gateway's config.
 * @param {string} channel
 * @param {string} to
 * @param {string} text
 * @param {string} [accountId] Without it, the channel's default account sends.
 * @param {string | number} [threadId]
 * @returns {Promise<Delivery>}
 */
export async function sendPlain(cfg, channel, to, text, accountId, threadId) {
  try {
    const { sendDurableMessageBatch } = sdk("channel-outbound");
    if (!sendDurableMessageBatch) return { sent: false, error: "the gateway's plugin SDK lacks sendDurableMessageBatch" };
    // From its queue the gateway would send a failed message again, beside the caller's own next try.
    const message = { cfg, channel, to, accountId, threadId, payloads: [{ text }], skipQueue: true };
    const result = await sendDurableMessageBatch(message);
    // Of a long message, a part can arrive alone. Another try would repeat that part.
    if (result.status === "sent" || result.status === "partial_failed") return { sent: true };
    return { sent: false, error: describe(result.error ?? `${result.status}: ${result.reason}`) };
  } catch (error) {
    return { sent: false, error: describe(error) };
  }
}

/** @param {unknown} error */
function describe(error) {
  return error instanceof Error ? error.message : String(error);
}

/**
 * The method `sdk.send`. A message whose `id` has been sent, or is on its way, is not sent again.
 * @param {{runtime: {config: {current: () => object}}}} api
 * @param {typeof sendPlain} [send]
 * @returns {(params: unknown) => Promise<Delivery>}
 */
export function sendMethod(api, send = sendPlain) {
  /** @type {Map<string, Promise<Delivery>>} */
  const byId = new Map();
  return async (params) => {
    const names = ["id", "channel", "to", "text"];
    const given = fields("params", params, names);
    const [id, channel, to, text] = names.map((name) => {
      const value = given[name];
      if (typeof value === "string" && value.trim() !== "") return value;
      throw new InvalidParams(`${name} must be a string that is not blank`);
    });
    const delivery = byId.get(id) ?? send(api.runtime.config.current(), channel, to, text);
    byId.set(id, delivery);
    for (const old of [...byId.keys()].slice(0, -REMEMBERED)) byId.delete(old);
    if (!(await delivery).sent) byId.delete(id);
    return delivery;
  };
}
