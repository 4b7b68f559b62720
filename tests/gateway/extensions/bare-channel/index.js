// For tests. `bare.say {chat, text}` puts a DM on the inbound path that all channels share.
//
// The Telegram adapter keeps each update and tries it again after an error. Here nothing does, so this stands in
// for a channel with no retry. The session and the reply are Telegram's, so that the mock Bot API sees the reply.
import { randomUUID } from "node:crypto";

/** @typedef {{config: {current(): object}, channel: Record<string, any>}} Runtime */
/** @typedef {(ok: boolean, result?: object, error?: {code: string, message: string}) => void} Respond */
/** @typedef {(call: {params: {chat: number, text: string}, respond: Respond}) => Promise<void>} Handler */

/**
 * Resolves when the message's turn has ended.
 * @param {Runtime} runtime
 * @param {string} chat
 * @param {string} text
 */
async function say(runtime, chat, text) {
  const { routing, reply, inbound, outbound } = runtime.channel;
  const account = { cfg: runtime.config.current(), channel: "telegram", accountId: "default" };
  const route = routing.resolveAgentRoute({ ...account, peer: { kind: "direct", id: chat } });
  const address = `telegram:${chat}`;
  const ctxPayload = reply.finalizeInboundContext({
    Body: text,
    BodyForAgent: text,
    RawBody: text,
    CommandBody: text,
    From: address,
    To: address,
    SenderId: chat,
    SessionKey: route.sessionKey,
    AccountId: account.accountId,
    ChatType: "direct",
    Provider: account.channel,
    Surface: account.channel,
    OriginatingChannel: account.channel,
    OriginatingTo: address,
    MessageSid: randomUUID(),
    Timestamp: Date.now(),
    CommandAuthorized: true,
    InboundAccessAuthorized: true,
  });
  /** @param {{text?: string}} payload */
  async function deliver(payload) {
    const adapter = await outbound.loadAdapter(account.channel);
    await adapter.sendText({ ...account, to: chat, text: payload.text });
  }
  await inbound.dispatch({ ...account, route, ctxPayload, delivery: { deliver } });
}

export default {
  id: "bare-channel",
  name: "bare-channel",
  /** @param {{runtime: Runtime, registerGatewayMethod(name: string, run: Handler, options: object): void}} api */
  register(api) {
    /** @type {Handler} */
    async function handle({ params, respond }) {
      try {
        await say(api.runtime, String(params.chat), params.text);
        respond(true, {});
      } catch (error) {
        respond(false, undefined, { code: "UNAVAILABLE", message: String(error) });
      }
    }
    api.registerGatewayMethod("bare.say", handle, { scope: "operator.admin" });
  },
};
