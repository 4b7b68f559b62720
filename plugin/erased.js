// Keeps erased text out of the first prompt of a new session.
//
// Telegram's adapter quotes a chat's last messages from a cache that has no expiry. It goes back only as far as the
// session's start, so where an erasure has left no session it quotes what was erased. The worker writes the time of its
// last erasure to a file, which names nobody, and that time stands in for the missing start.
import { existsSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { sdk } from "./sdk-calls.js";

/** Under the state directory. src/gateway/plugin/mod.rs writes it. */
const LAST_ERASURE = "sessionwarden/last-erasure";
const ORDINARY_TURN = "agent";
const EXTERNAL_TURN = "acp";
/** A message that another plugin claims never gets to `reply_dispatch`. Others take milliseconds. */
const LONGEST_WAY_MS = 60_000;

/**
 * @typedef {{type?: string, payload?: {messages?: {timestamp_ms?: number}[]}}} Block
 *
 * @typedef {object} Inbound What the adapter has gathered for the prompt.
 * @property {string} [Provider]
 * @property {string} [SessionKey]
 * @property {string} [MessageSid]
 * @property {string} [MessageSidFull]
 * @property {{minTimestampMs?: number}} [SessionTranscriptContext]
 * @property {Block[]} [ChannelStructuredContext]
 * @property {{timestamp?: number}[]} [InboundHistory]
 *
 * @typedef {{pluginId: string, hookName: string, eligibleDispatchKinds?: string[]}} AddedHook
 * @typedef {(event: {ctx: Inbound}, about: {channelId?: string, sessionKey?: string, messageId?: string}) => unknown} Hook
 *
 * @typedef {object} HookApi
 * @property {{channels?: {telegram?: object}}} [config]
 * @property {{state: {resolveStateDir: () => string}}} runtime
 * @property {(name: string, hook: Hook, options?: {eligibleDispatchKinds: string[]}) => void} on
 */

/**
 * If the file is there and gives no time, all earlier messages may be erased ones.
 * @param {string} file
 * @returns {Promise<number | undefined>}
 */
async function lastErasure(file) {
  try {
    return Number(await readFile(file, "utf8")) || Infinity;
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
 * The gateway loads its plugins once more for an agent's turns, so these are not the hooks that it started with.
 * @returns {AddedHook[]}
 */
function hooksOfThisTurn() {
  return sdk("plugin-runtime").getPluginRuntimeGatewayRequestScope?.()?.pluginRegistry?.typedHooks ?? [];
}

/**
 * Has the gateway call this plugin's `reply_dispatch` for ordinary turns, until the function that it returns is called.
 * The SDK cannot change a hook once it is added, so this goes to the gateway's list of hooks.
 * @param {AddedHook[]} hooks
 * @returns {() => void}
 */
function takeOrdinaryTurns(hooks) {
  const own = hooks.find((hook) => hook.pluginId === "sessionwarden" && hook.hookName === "reply_dispatch");
  const kinds = own?.eligibleDispatchKinds;
  if (!kinds) throw new Error("this release keeps its hooks elsewhere, so Telegram may quote erased text to the model");
  // One element for each message that is on its way.
  kinds.push(ORDINARY_TURN);
  return () => void kinds.splice(kinds.indexOf(ORDINARY_TURN), 1);
}

/**
 * Only `reply_dispatch` sees the quotes before they are part of the prompt. But while any plugin has that hook for
 * ordinary turns, the gateway's web chat starts no goal and resumes no turn after a crash. So the hook is added for the
 * turns of external agents, which have neither, and takes ordinary turns only while a Telegram message is on its way to
 * it. It claims no message.
 * @param {HookApi} api
 * @param {() => AddedHook[]} addedHooks
 */
export function keepErasedTextOut(api, addedHooks = hooksOfThisTurn) {
  if (!api.config?.channels?.telegram) return;
  const file = join(api.runtime.state.resolveStateDir(), LAST_ERASURE);
  /** @type {Map<string, () => void>} */
  const onTheirWay = new Map();
  /** @param {string} message */
  const forget = (message) => {
    onTheirWay.get(message)?.();
    onTheirWay.delete(message);
  };

  // The gateway does not wait for this hook, so it must not yield.
  api.on("message_received", (_, { channelId, sessionKey, messageId }) => {
    const message = `${sessionKey} ${messageId}`;
    if (channelId !== "telegram" || onTheirWay.has(message) || !existsSync(file)) return;
    onTheirWay.set(message, takeOrdinaryTurns(addedHooks()));
    setTimeout(forget, LONGEST_WAY_MS, message).unref();
  });

  /** @param {{ctx: Inbound}} event */
  const dropQuotes = async ({ ctx }) => {
    if (ctx.Provider !== "telegram") return;
    forget(`${ctx.SessionKey} ${ctx.MessageSidFull ?? ctx.MessageSid}`);
    if (ctx.SessionTranscriptContext?.minTimestampMs !== undefined) return;
    const erasedAt = await lastErasure(file);
    if (erasedAt !== undefined) dropQuotesUpTo(ctx, erasedAt);
  };
  api.on("reply_dispatch", dropQuotes, { eligibleDispatchKinds: [EXTERNAL_TURN] });
}
