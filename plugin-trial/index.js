// What `sessionwarden prove` adds to its scratch gateway: a model, a channel that never retries, and the stops.
import { gatewayModule } from "../plugin/build.js";
import { prompts } from "./model.js";
import { stops } from "./stops.js";

/**
 * @typedef {(ok: boolean, payload?: object, error?: {code: string, message: string}) => void} Respond
 * @typedef {{key: string, step: string, tag: string, text: string}} Params
 *
 * @typedef {object} PluginApi
 * @property {{config: {current: () => object}, channel: Record<string, any>}} runtime
 * @property {(hook: string, handler: (event: {sessionKey?: string}, context: {sessionKey?: string}) => Promise<void>) => void} on
 * @property {(name: string, handler: (call: {params: Params, respond: Respond}) => Promise<void>, options: object) => void} registerGatewayMethod
 */

const CHANNEL = "telegram";

/**
 * Puts a DM on the inbound path that all channels share, and gives the replies that the channel would have sent.
 * @param {PluginApi["runtime"]} runtime
 * @param {Params} params
 */
async function say({ config, channel }, { key, tag, text }) {
  const sender = key.split(":").at(-1);
  const address = `${CHANNEL}:${sender}`;
  const ctxPayload = channel.reply.finalizeInboundContext({
    ...Object.fromEntries(["Body", "BodyForAgent", "RawBody", "CommandBody"].map((name) => [name, text])),
    ...Object.fromEntries(["Provider", "Surface", "OriginatingChannel"].map((name) => [name, CHANNEL])),
    ...Object.fromEntries(["From", "To", "OriginatingTo"].map((name) => [name, address])),
    SenderId: sender,
    SessionKey: key,
    AccountId: "default",
    ChatType: "direct",
    MessageSid: tag,
    Timestamp: Date.now(),
    CommandAuthorized: false,
    InboundAccessAuthorized: true,
  });
  /** @type {(string | undefined)[]} */
  const replies = [];
  await channel.inbound.dispatch({
    cfg: config.current(),
    channel: CHANNEL,
    accountId: "default",
    route: { agentId: "main", sessionKey: key },
    ctxPayload,
    delivery: { deliver: async (/** @type {{text?: string}} */ reply) => void replies.push(reply.text) },
  });
  return { replies };
}

/** @type {Map<string, number>} By key, how often the hook of a reset has fired. */
const resetHooks = new Map();

/** @param {{sessionKey: string}} event */
async function onResetHook({ sessionKey }) {
  resetHooks.set(sessionKey, (resetHooks.get(sessionKey) ?? 0) + 1);
  await stops.stopAt(sessionKey, "commit");
}

export default {
  id: "sessionwarden-trial",
  name: "sessionwarden-trial",
  /** @param {PluginApi} api */
  register(api) {
    api.on("before_dispatch", (event, context) => stops.stopAt(context?.sessionKey ?? event?.sessionKey ?? "", "dispatch"));
    /** @type {Record<string, (params: Params) => unknown>} */
    const methods = {
      begin() {
        prompts();
        gatewayModule("plugin-sdk/hook-runtime.js").registerInternalHook?.("command:reset", onResetHook);
      },
      say: (params) => say(api.runtime, params),
      setStop: ({ key, step }) => stops.set(key, step),
      release: ({ key }) => stops.release(key),
      look: ({ key, tag }) => ({
        isStopped: stops.isReached(key),
        hasRun: Boolean(gatewayModule("plugin-sdk/agent-harness.js").resolveActiveEmbeddedRunSessionId?.(key)),
        resetHooks: resetHooks.get(key) ?? 0,
        prompts: prompts().get(tag) ?? [],
      }),
    };
    for (const [name, run] of Object.entries(methods)) {
      api.registerGatewayMethod(
        `trial.${name}`,
        async ({ params, respond }) => {
          try {
            respond(true, (await run(params)) ?? {});
          } catch (error) {
            respond(false, undefined, { code: "UNAVAILABLE", message: String(error) });
          }
        },
        { scope: "operator.admin" },
      );
    }
  },
};
