// A turn under its sender's own id, which the gateway's `agent` call has no field for.
//
// The message joins the path that all channels share, behind their adapters. So nothing here checks who may
// write: the worker has done that. No text runs a command, and the turn has none of the worker's rights.
import { setTimeout as sleep } from "node:timers/promises";
import { hasFollowUps } from "./idle.js";
import { outsideCall } from "./internals.js";
import { agentId, fields, InvalidParams, storedKey, textList } from "./params.js";

/**
 * @typedef {object} Turn
 * @property {string} agentId
 * @property {string} key
 * @property {string} runId
 * @property {string} message
 * @property {{id: string, name?: string, username?: string, e164?: string} | null} sender Null gives a stranger's rights.
 * @property {Record<"channel" | "accountId" | "kind" | "from" | "to", string> & Partial<Record<"threadId" | "space" | "label", string>>} chat
 * @property {boolean} deliver Otherwise the reply stays in the transcript.
 * @property {object | null} toolPolicy The limits that the channel's adapter would have added.
 * @property {string | null} systemPrompt The room's own.
 * @property {string[] | null} skills The only ones to offer.
 *
 * @typedef {{status: "in_flight" | "ok" | "error" | "unknown", error?: string}} Run
 * @typedef {{text?: string, isError?: boolean}} Reply
 *
 * @typedef {object} ChannelRuntime
 * @property {{current: () => object}} config
 * @property {{
 *   reply: {finalizeInboundContext: (context: object) => object},
 *   inbound: {dispatch: (turn: object) => Promise<unknown>},
 * }} channel
 */

/** The worker asks within seconds. After that, the transcript tells it how a turn ended. */
const RUNS_REMEMBERED = 1000;
const LOOK_EVERY_MS = 200;
/** @type {Run} */
export const IN_FLIGHT = { status: "in_flight" };

/**
 * @param {string} name
 * @param {unknown} value
 * @param {string[]} required
 * @param {string[]} optional
 */
function texts(name, value, required, optional) {
  const given = fields(name, value, [...required, ...optional]);
  for (const [field, text] of Object.entries(given)) {
    if (text === null && optional.includes(field)) delete given[field];
    else if (typeof text !== "string" || text === "") throw new InvalidParams(`${name}.${field} must be a string`);
  }
  return given;
}

/**
 * @param {unknown} params
 * @returns {Turn}
 */
export function parseTurn(params) {
  const names = ["agentId", "key", "runId", "message", "sender", "chat", "deliver", "toolPolicy", "systemPrompt", "skills"];
  const given = fields("params", params, names);
  storedKey(given.key, agentId(given.agentId));
  const { runId, message, systemPrompt } = given;
  texts("params", { runId, message, systemPrompt }, ["runId", "message"], ["systemPrompt"]);
  if (given.skills !== null) textList("skills", given.skills);
  if (given.sender !== null) texts("sender", given.sender, ["id"], ["name", "username", "e164"]);
  texts("chat", given.chat, ["channel", "accountId", "kind", "from", "to"], ["threadId", "space", "label"]);
  if (typeof given.deliver !== "boolean") throw new InvalidParams("deliver must be true or false");
  if (typeof given.toolPolicy !== "object") throw new InvalidParams("toolPolicy must be an object or null");
  return /** @type {Turn} */ (given);
}

/**
 * The message as a channel's adapter would describe it.
 * @param {Turn} turn
 */
function inboundContext({ key, agentId: agent, runId, message, sender, chat, toolPolicy, systemPrompt }) {
  return {
    Body: message,
    BodyForAgent: message,
    RawBody: message,
    CommandBody: message,
    CommandAuthorized: false,
    CommandInterpretationSuppressed: true,
    InboundAccessAuthorized: true,
    WasMentioned: true,
    AgentId: agent,
    SessionKey: key,
    MessageSid: runId,
    Timestamp: Date.now(),
    SenderId: sender?.id,
    SenderName: sender?.name,
    SenderUsername: sender?.username,
    SenderE164: sender?.e164,
    ConversationToolPolicy: toolPolicy ?? undefined,
    Provider: chat.channel,
    Surface: chat.channel,
    AccountId: chat.accountId,
    ChatType: chat.kind,
    From: chat.from,
    To: chat.to,
    OriginatingChannel: chat.channel,
    OriginatingTo: chat.to,
    MessageThreadId: chat.threadId,
    GroupSpace: chat.space,
    GroupSystemPrompt: systemPrompt ?? undefined,
    ConversationLabel: chat.label,
  };
}

/**
 * @param {string} key
 * @returns {Promise<void>}
 */
async function followUpsDone(key) {
  if (hasFollowUps(key)) await sleep(LOOK_EVERY_MS).then(() => followUpsDone(key));
}

/**
 * Resolves when the turn has ended.
 * @param {ChannelRuntime} runtime
 * @param {Turn} turn
 * @returns {Promise<Run>}
 */
async function dispatch(runtime, turn) {
  /** @type {Run} It stays so if the gateway queued the message behind another turn. */
  let run = { status: "unknown" };
  /** @param {unknown} error */
  function fail(error) {
    run = { status: "error", error: run.error ?? (error instanceof Error ? error.message : String(error ?? "")) };
  }
  const delivery = {
    /** @param {Reply} reply */
    preparePayload(reply) {
      if (reply.isError && run.status !== "ok") fail(reply.text);
      // The gateway's apology would go out on each try. The operator is told instead.
      return turn.deliver && run.status !== "error" ? reply : null;
    },
    // The gateway's own queue sends the reply, on any channel. It hands on only progress notes and what it cannot send.
    durable: { to: turn.chat.to, threadId: turn.chat.threadId ?? null, replyToId: null, requiredCapabilities: {} },
    /** @type {(reply: Reply, info: {kind: string}) => Promise<object>} */
    async deliver(_, info) {
      if (info.kind === "final") throw new Error(`the gateway cannot send this reply on ${turn.chat.channel}`);
      return { visibleReplySent: false };
    },
    onError: fail,
  };
  const replyOptions = {
    runId: turn.runId,
    skillFilter: turn.skills ?? undefined,
    disableBlockStreaming: true,
    sourceReplyDeliveryMode: "automatic",
    /** @param {"completed" | "failed"} outcome */
    onAgentRunTerminalOutcome(outcome) {
      if (run.status === "unknown") run = { status: outcome === "completed" ? "ok" : "error" };
    },
  };
  try {
    await runtime.channel.inbound.dispatch({
      cfg: runtime.config.current(),
      channel: turn.chat.channel,
      accountId: turn.chat.accountId,
      route: { agentId: turn.agentId, sessionKey: turn.key },
      ctxPayload: runtime.channel.reply.finalizeInboundContext(inboundContext(turn)),
      delivery,
      replyOptions,
    });
    // A queued message is in no transcript yet, and between two turns nothing runs. The worker would send it again.
    if (run.status === "unknown") await followUpsDone(turn.key);
  } catch (error) {
    fail(error);
  }
  return run;
}

export class Turns {
  /** @type {Map<string, Promise<Run>>} By run id, oldest first. */
  #runs = new Map();

  /**
   * Takes a run id once. Gives the turn's end.
   * @param {ChannelRuntime} runtime
   * @param {Turn} turn
   */
  start(runtime, turn) {
    const ended = this.#runs.get(turn.runId) ?? outsideCall(() => dispatch(runtime, turn));
    this.#runs.set(turn.runId, ended);
    const [oldest] = this.#runs.keys();
    if (this.#runs.size > RUNS_REMEMBERED) this.#runs.delete(oldest);
    return ended;
  }

  /**
   * Answers when the turn ends, or after `timeoutMs`.
   * @param {unknown} params
   * @returns {Promise<Run>}
   */
  async wait(params) {
    const { runId, timeoutMs } = fields("params", params, ["runId", "timeoutMs"]);
    if (typeof runId !== "string") throw new InvalidParams("runId must be a string");
    if (typeof timeoutMs !== "number") throw new InvalidParams("timeoutMs must be a number");
    const ended = this.#runs.get(runId);
    return ended ? Promise.race([ended, sleep(timeoutMs, IN_FLIGHT, { ref: false })]) : { status: "unknown" };
  }
}
