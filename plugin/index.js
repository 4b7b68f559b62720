// The gateway methods with which sessionwarden changes a session only if it is idle.
//
// There are two sets. One uses the gateway's internals, behind a self-test. Those under `sdk.` use the plugin SDK
// alone. No session is held between calls, so a caller that dies leaves nothing behind. Which session is due, and
// which set may be used on this build, is for the worker to decide.
import { describeBuild } from "./build.js";
import { archiveIfIdle, resetIfIdle } from "./changes.js";
import { registerChat } from "./chat.js";
import { addWardenCommand } from "./cli.js";
import { keepErasedTextOut } from "./erased.js";
import { setHeld } from "./holds.js";
import { hasTurns, Refusal } from "./idle.js";
import { DIGEST, VERSION } from "./own-code.js";
import { InvalidParams, parseArchive, parseHold, parseMark, parseReset, parseSelfTest } from "./params.js";
import { enforcePauses } from "./pause-hooks.js";
import { parseRestore, parseUnarchive, restoreIfIdle, unarchiveIfIdle } from "./restore.js";
import { parseRoute, routeIfIdle } from "./route.js";
import { missingSdkCalls } from "./sdk-calls.js";
import { markIfIdle } from "./sdk-reset.js";
import { cutIfIdle, parseCut, parseReplay, replayIfIdle } from "./sdk-restore.js";
import { SdkSession } from "./sdk-session.js";
import { SelfTest } from "./self-test.js";
import { sendMethod } from "./send.js";
import { Session } from "./session.js";
import { IN_FLIGHT, parseTurn, Turns } from "./turns.js";
import { Uploads } from "./uploads.js";
import { addWorkerService } from "./worker.js";

/** @import { CliApi } from "./cli.js" */
/** @import { PauseApi } from "./pause-hooks.js" */
/** @import { ServiceApi } from "./worker.js" */
/** @import { CallContext } from "./sdk-calls.js" */

/**
 * @typedef {(ok: boolean, payload?: object, error?: {code: string, message: string}) => void} Respond
 * @typedef {(call: {params: unknown, respond: Respond, context?: CallContext}) => Promise<void>} Handler
 * @typedef {{outlasting: Promise<unknown>[], context?: CallContext}} Call
 * @typedef {Record<string, (params: unknown, call: Call) => Promise<object>>} Methods
 *
 * @typedef {object} PluginApi
 * @property {import("./session.js").Runtime & import("./turns.js").ChannelRuntime} runtime
 * @property {(name: string, handler: Handler, options: {scope: string}) => void} registerGatewayMethod
 */

/**
 * A refusal is an answer, and not an error.
 * @param {() => Promise<object | void>} makeChange
 */
async function answer(makeChange) {
  try {
    return { ...(await makeChange()), done: true };
  } catch (error) {
    if (error instanceof Refusal) return { done: false, reason: error.reason };
    throw error;
  }
}

/**
 * @param {PluginApi} api
 * @returns {Methods}
 */
function sdkMethods(api) {
  const uploads = new Uploads();

  /**
   * @template {{agentId: string, key: string}} Request
   * @param {Request} request
   * @param {Call} call
   * @param {(session: SdkSession, request: Request) => Promise<object | void>} makeChange
   */
  function change(request, { context }, makeChange) {
    return answer(() => {
      if (missingSdkCalls(api.runtime).length > 0) throw new Refusal("unsupported");
      return makeChange(new SdkSession(api.runtime, request.agentId, request.key, context), request);
    });
  }

  return {
    "sdk.resetIfIdle": async (params, call) => change(parseMark(params), call, markIfIdle),
    "sdk.archiveIfIdle": async (params, call) =>
      change(parseArchive(params), call, (session, it) => archiveIfIdle(session, it.archiveReason, it.expect)),
    "sdk.unarchiveIfIdle": async (params, call) => change(parseUnarchive(params), call, unarchiveIfIdle),
    "sdk.setHeld": async (params, call) => change(parseHold(params), call, (session, it) => setHeld(session, it.held)),
    "sdk.cutIfIdle": async (params, call) => change(parseCut(params), call, cutIfIdle),
    "sdk.send": sendMethod(api),
    "sdk.upload": async (params) => uploads.add(params),
    async "sdk.replayIfIdle"(params, call) {
      const request = parseReplay(params);
      const replay = uploads.use(request.upload, (events) => change({ ...request, events }, call, replayIfIdle));
      call.outlasting.push(replay.ended);
      return replay.answer;
    },
  };
}

/**
 * @param {PluginApi} api
 * @returns {Methods}
 */
function methods(api) {
  const selfTest = new SelfTest();
  const turns = new Turns();

  /**
   * @param {{agentId: string, key: string}} request
   * @param {(session: Session) => Promise<object | void>} makeChange
   */
  function change({ agentId, key }, makeChange) {
    return answer(async () => {
      if ((await selfTest.failures(api.runtime, agentId, key)).length > 0) throw new Refusal("unsupported");
      return { ...(await makeChange(new Session(api.runtime, agentId, key))), hasTurns: hasTurns() };
    });
  }

  return {
    ...sdkMethods(api),
    async describeBuild() {
      return { version: VERSION, digest: DIGEST, ...(await describeBuild()) };
    },
    async "sdk.selfTest"() {
      return { failed: missingSdkCalls(api.runtime) };
    },
    async selfTest(params) {
      const failed = await selfTest.failures(api.runtime, parseSelfTest(params).agentId);
      return { version: VERSION, digest: DIGEST, ok: failed.length === 0, failed };
    },
    async resetIfIdle(params) {
      const request = parseReset(params);
      return change(request, (session) => resetIfIdle(session, request.reason, request.expect, request.note));
    },
    async archiveIfIdle(params) {
      const request = parseArchive(params);
      return change(request, (session) => archiveIfIdle(session, request.archiveReason, request.expect));
    },
    async restoreIfIdle(params) {
      const request = parseRestore(params);
      return change(request, (session) => restoreIfIdle(session, request));
    },
    async unarchiveIfIdle(params) {
      const request = parseUnarchive(params);
      return change(request, (session) => unarchiveIfIdle(session, request));
    },
    async setHeld(params) {
      const request = parseHold(params);
      return change(request, (session) => setHeld(session, request.held));
    },
    async routeIfIdle(params) {
      const request = parseRoute(params);
      return change(request, (session) => routeIfIdle(session, request.delivery, request.expect));
    },
    async startTurn(params, { outlasting }) {
      const turn = parseTurn(params);
      const [failure] = await selfTest.failures(api.runtime, turn.agentId);
      if (failure) throw new Error(`the plugin failed its self-test: ${failure}`);
      outlasting.push(turns.start(api.runtime, turn));
      return IN_FLIGHT;
    },
    async waitForTurn(params) {
      return turns.wait(params);
    },
  };
}

/** @param {unknown} error */
function messageOf(error) {
  return error instanceof Error ? error.message : String(error);
}

/** @param {PluginApi} api */
function registerMethods(api) {
  for (const [name, run] of Object.entries(methods(api))) {
    api.registerGatewayMethod(
      `sessionwarden.${name}`,
      async ({ params, respond, context }) => {
        try {
          /** @type {Promise<unknown>[]} The gateway counts work as running only while its handler does. */
          const outlasting = [];
          respond(true, await run(params, { outlasting, context }));
          await Promise.allSettled(outlasting);
        } catch (error) {
          const code = error instanceof InvalidParams ? "INVALID_REQUEST" : "UNAVAILABLE";
          respond(false, undefined, { code, message: messageOf(error) });
        }
      },
      { scope: "operator.admin" },
    );
  }
}

/**
 * @param {string} part
 * @param {() => void} add
 */
function attempt(part, add) {
  try {
    add();
  } catch (error) {
    console.warn(`sessionwarden: the plugin could not add ${part}: ${messageOf(error)}`);
  }
}

export default {
  id: "sessionwarden",
  name: "sessionwarden",
  /**
   * Never throws: a gateway that cannot take one part starts with the others.
   * @param {PluginApi & CliApi & PauseApi & ServiceApi & import("./erased.js").HookApi & import("./chat.js").ChatApi} api
   */
  register(api) {
    attempt("`openclaw warden`", () => addWardenCommand(api));
    attempt("the worker", () => addWorkerService(api));
    attempt("its methods", () => {
      // The gateway only asks for commands then, and has no runtime to give.
      if (api.registrationMode === "cli-metadata") return;
      registerMethods(api);
      keepErasedTextOut(api);
      attempt("the chat commands", () => registerChat(api));
      attempt("the pauses of budgets", () => enforcePauses(api));
    });
  },
};
