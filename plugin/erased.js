// Keeps erased text out of the first prompt of a new session.
//
// Telegram's adapter quotes a chat's last messages from a cache that has no expiry. It goes back only as far as the
// session's start, so where an erasure has left no session it quotes what was erased. The worker writes the time of its
// last erasure to a file, which names nobody, and that time stands in for the missing start.
import { readFile } from "node:fs/promises";
import { join } from "node:path";

/** Under the state directory. src/gateway/plugin/mod.rs writes it. */
const LAST_ERASURE = "sessionwarden/last-erasure";

/**
 * @typedef {{type?: string, payload?: {messages?: {timestamp_ms?: number}[]}}} Block
 *
 * @typedef {object} Inbound What the adapter has gathered for the prompt.
 * @property {string} [Provider]
 * @property {{minTimestampMs?: number}} [SessionTranscriptContext]
 * @property {Block[]} [ChannelStructuredContext]
 * @property {{timestamp?: number}[]} [InboundHistory]
 *
 * @typedef {object} HookApi
 * @property {{channels?: {telegram?: object}}} [config]
 * @property {{state: {resolveStateDir: () => string}}} runtime
 * @property {(name: string, handler: (event: {ctx: Inbound}) => Promise<void>) => void} on
 */

/**
 * If the file is there and gives no time, all earlier messages may be erased ones.
 * @param {string} stateDir
 * @returns {Promise<number | undefined>}
 */
async function lastErasure(stateDir) {
  try {
    return Number(await readFile(join(stateDir, LAST_ERASURE), "utf8")) || Infinity;
  } catch (error) {
    return /** @type {{code?: string}} */ (error).code === "ENOENT" ? undefined : Infinity;
  }
}

/**
 * @param {Inbound} inbound
 * @param {number} erasedAt
 */
function dropQuotesUpTo(inbound, erasedAt) {
  inbound.InboundHistory &&= inbound.InboundHistory.filter((message) => (message.timestamp ?? 0) > erasedAt);
  inbound.ChannelStructuredContext &&= inbound.ChannelStructuredContext.flatMap((block) => {
    if (block.type !== "chat_window") return [block];
    const messages = block.payload?.messages?.filter((message) => (message.timestamp_ms ?? 0) > erasedAt) ?? [];
    return messages.length > 0 ? [{ ...block, payload: { ...block.payload, messages } }] : [];
  });
}

/**
 * No other hook sees the quotes before they are part of the prompt. This one claims no message. While any plugin has it,
 * the gateway accepts a message of its web chat before that is safe against a restart. So only Telegram brings it in.
 * @param {HookApi} api
 */
export function keepErasedTextOut(api) {
  if (!api.config?.channels?.telegram) return;
  api.on("reply_dispatch", async ({ ctx }) => {
    if (ctx.Provider !== "telegram" || ctx.SessionTranscriptContext?.minTimestampMs !== undefined) return;
    const erasedAt = await lastErasure(api.runtime.state.resolveStateDir());
    if (erasedAt !== undefined) dropQuotesUpTo(ctx, erasedAt);
  });
}
