// Refuses the turns of a paused session before they reach the model, and stops those that are under way.
//
// It uses the plugin SDK alone. Which sessions are paused is for the worker to decide. After any exception the turn
// goes through.
import { callingClient } from "./internals.js";
import { digest, Pauses } from "./pauses.js";
import { Refusals } from "./refusals.js";
import { sdk } from "./sdk-calls.js";
import { Session } from "./session.js";

/** @import { Address, Pause } from "./pauses.js" */
/** @import { Runtime } from "./session.js" */

/** Of the hooks that can refuse a turn, only this one sees heartbeats and cron, and leaves the session unharmed. */
const HOOK = "before_agent_reply";
/** Another plugin's own reply costs nothing, so it comes first. */
const LAST = -1000;
/** The channel of every turn that the gateway's own interfaces start. */
const GATEWAYS_OWN = "webchat";
/** The Control UI, the terminal UI and the apps. */
const CHAT_CLIENT_MODES = ["webchat", "ui"];
/** The mode of the calls that start a sub-agent, pass on a message between sessions, or resume a turn. */
const GATEWAY_ITSELF = "backend";
/** Of a request to the gateway's HTTP API, which has no client. */
const API_RUN = /^(chatcmpl|resp)_/;
/** src/apply/live/turns.rs names the run of a spooled message so. */
const SPOOLED_RUN = /^sessionwarden-[\da-f]+-\d+$/;
/** So many tool calls in a paused session make a loop of the owner's turn. Anyone else's gets none. */
const OWNERS_TOOL_CALLS = 100;
/** As in src/ops/budgets/count.rs. */
const LONGEST_LINEAGE = 8;
/** Far more than run at once. The one that has been quiet for longest is forgotten first. */
const TURNS_REMEMBERED = 1000;
/** @type {Claim} */
const SILENCE = Object.freeze({ handled: true });

/**
 * @typedef {object} Turn What the gateway tells the hook.
 * @property {string} runId
 * @property {string} agentId
 * @property {string} sessionKey
 * @property {string} sessionId
 * @property {"user" | "heartbeat" | "cron"} trigger Also `user` where a program or another session has written.
 * @property {string} [channel]
 * @property {string} [senderId]
 *
 * @typedef {{turn: Turn, clientMode?: string, pausedCalls: number}} Running
 * @typedef {{handled: true, reply?: {text: string}}} Claim
 * @typedef {{runId: string, data: {phase?: string}}} ToolEvent
 * @typedef {{id: string, streams: string[], handle: (event: ToolEvent) => void}} Subscription
 *
 * @typedef {object} PauseApi
 * @property {{plugins?: {entries?: Record<string, {hooks?: {allowConversationAccess?: boolean}}>}}} [config]
 * @property {Runtime & {state: {resolveStateDir: () => string}}} runtime
 * @property {{warn: (line: string) => void}} logger
 * @property {(name: typeof HOOK, hook: (event: unknown, turn: Turn) => unknown, options: {priority: number}) => void} on
 * @property {{events: {registerAgentEventSubscription: (subscription: Subscription) => void}}} agent
 * @property {import("./index.js").PluginApi["registerGatewayMethod"]} registerGatewayMethod
 */

const RUNNING = Symbol.for("sessionwarden.runningTurns");
/**
 * By run id. The gateway loads the plugin once more for an agent's turns, and tool events go to the first instance.
 * @type {Map<string, Running>}
 */
const running = Reflect.get(globalThis, RUNNING) ?? new Map();
Reflect.set(globalThis, RUNNING, running);

/** @param {Running} run */
function remember(run) {
  running.delete(run.turn.runId);
  running.set(run.turn.runId, run);
  const [oldest] = running.keys();
  if (running.size > TURNS_REMEMBERED) running.delete(oldest);
}

/** What this needs of the gateway beyond its `api`. */
const GATEWAY = {
  /** Of the client whose call began the turn. */
  clientMode: () => callingClient()?.connect?.client?.mode,
  /**
   * The key of the session that spawned this one.
   * @param {Runtime} runtime
   * @param {Address} address
   */
  spawner: (runtime, [agent, key]) => new Session(runtime, agent, key).read()?.spawnedBy,
  /**
   * Ends what runs in the turn's session, as `/stop` does.
   * @param {Turn} turn
   * @returns {boolean}
   */
  abort({ sessionId, sessionKey }) {
    const { abortAgentHarnessRun: abort, resolveActiveEmbeddedRunSessionId: currentId } = sdk("agent-harness");
    // A compaction can give the session another id.
    return abort(sessionId) || abort(currentId(sessionKey) ?? sessionId);
  },
};

class Guard {
  /**
   * @param {PauseApi} api
   * @param {typeof GATEWAY} gateway
   */
  constructor(api, gateway) {
    const stateDir = api.runtime.state.resolveStateDir();
    this.api = api;
    this.gateway = gateway;
    this.pauses = new Pauses(stateDir);
    this.refusals = new Refusals(stateDir);
  }

  /**
   * @param {Turn} turn
   * @returns {Claim | undefined}
   */
  beforeTurn(turn) {
    const run = { turn: { ...turn }, clientMode: this.gateway.clientMode(), pausedCalls: 0 };
    remember(run);
    const pause = this.#pauseOf(turn);
    if (!pause || this.#mayBeOwners(run)) return undefined;
    running.delete(turn.runId);
    this.#noteIfSpooled(pause, turn);
    if (turn.trigger !== "user") return SILENCE;
    const notice = { ...SILENCE, reply: { text: pause.say } };
    // A program is given the reason each time, as that reaches no chat.
    if ((turn.channel ?? GATEWAYS_OWN) === GATEWAYS_OWN || this.#isNews(pause, turn)) return notice;
    // Only a message from a channel has its session to itself. Beside any other turn, the owner's may be waiting.
    if (!turn.senderId || run.clientMode === GATEWAY_ITSELF) return SILENCE;
    // Where a person's turn ends in silence, 2026.9.6 apologises and asks them to try again. Not so if it was stopped.
    return this.gateway.abort(turn) ? SILENCE : notice;
  }

  /**
   * The turn's next step would be a call of the model.
   * @param {string} runId
   */
  afterToolCall(runId) {
    const run = running.get(runId);
    if (!run) return;
    remember(run);
    const { turn } = run;
    const pause = this.#pauseOf(turn);
    if (!pause || (this.#mayBeOwners(run) && ++run.pausedCalls < OWNERS_TOOL_CALLS)) return;
    if (!this.gateway.abort(turn)) return;
    running.delete(runId);
    this.#noteIfSpooled(pause, turn);
    this.api.logger.warn(`sessionwarden: stopped the run ${runId}, as a budget has paused its session`);
  }

  /** @param {Turn} turn */
  #pauseOf({ agentId, sessionKey }) {
    return this.pauses.of(agentId, sessionKey, () => this.#spawnersOf([agentId, sessionKey], LONGEST_LINEAGE));
  }

  /**
   * @param {Address} address
   * @param {number} most
   * @returns {Address[]}
   */
  #spawnersOf(address, most) {
    const [agent, key] = address;
    const spawnerKey = most > 0 && key.includes(":subagent:") && this.gateway.spawner(this.api.runtime, address);
    if (!spawnerKey) return [];
    /** @type {Address} */
    const spawner = [/^agent:([^:]+):/.exec(spawnerKey)?.[1] ?? agent, spawnerKey];
    return [spawner, ...this.#spawnersOf(spawner, most - 1)];
  }

  /** @param {Running} run */
  #mayBeOwners({ turn: { runId, trigger, channel = "", senderId }, clientMode }) {
    if (trigger !== "user" || SPOOLED_RUN.test(runId) || API_RUN.test(runId)) return false;
    if (senderId) return channel === GATEWAYS_OWN || this.pauses.isOwner(channel, senderId);
    // With neither a sender nor a client, nothing shows whose it is.
    return clientMode === undefined || CHAT_CLIENT_MODES.includes(clientMode);
  }

  /**
   * The gateway reports such a run as a success, and the worker would take its message for answered.
   * @param {Pause} pause
   * @param {Turn} turn
   */
  #noteIfSpooled(pause, { runId }) {
    if (SPOOLED_RUN.test(runId)) this.refusals.note(pause.until, runId);
  }

  /**
   * True once for each pause, session and sender.
   * @param {Pause} pause
   * @param {Turn} turn
   */
  #isNews(pause, { agentId, sessionKey, senderId = "" }) {
    return this.refusals.note(pause.until, digest(pause.id, agentId, sessionKey, senderId));
  }
}

/**
 * @param {PauseApi} api
 * @param {typeof GATEWAY} gateway
 */
function addHooks(api, gateway) {
  const guard = new Guard(api, gateway);
  /** @param {() => unknown} look */
  const orGoOn = (look) => {
    try {
      return look();
    } catch (error) {
      api.logger.warn(`sessionwarden: a turn goes on, whether or not its session is paused: ${error}`);
      return undefined;
    }
  };
  api.on(HOOK, (_, turn) => orGoOn(() => guard.beforeTurn(turn)), { priority: LAST });
  // A hook on tool calls would have the gateway relay each of Codex's through a process of its own.
  api.agent.events.registerAgentEventSubscription({
    id: "pauses",
    streams: ["tool"],
    handle({ runId, data }) {
      if (data.phase === "result") orGoOn(() => guard.afterToolCall(runId));
    },
  });
}

function isSupported() {
  const hasHook = sdk("plugin-runtime").getGlobalHookRunner?.()?.hasHooks(HOOK, { trigger: "user" });
  return Boolean(hasHook && sdk("agent-harness").abortAgentHarnessRun);
}

/**
 * Without the setting the gateway would refuse the hook with a warning, so none is added. The gateway calls `register`
 * again when the setting changes.
 * @param {PauseApi} api
 */
export function enforcePauses(api, gateway = GATEWAY) {
  const isAllowed = api.config?.plugins?.entries?.sessionwarden?.hooks?.allowConversationAccess === true;
  let hasHooks = false;
  api.registerGatewayMethod(
    "sessionwarden.describePauses",
    async ({ respond }) => respond(true, { isAllowed, isActive: hasHooks && isSupported() }),
    { scope: "operator.admin" },
  );
  if (!isAllowed) return;
  addHooks(api, gateway);
  hasHooks = true;
}
