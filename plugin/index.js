// The gateway methods with which sessionwarden resets or archives a session only if it is idle.
//
// The test for idleness runs in the same turn of the event loop as the step that could hurt a message.
// Nothing is held between calls, so a caller that dies leaves nothing behind. Which session is due, and
// which release is allowed, is for the worker to decide.
import { readFileSync } from "node:fs";
import { archiveIfIdle, resetIfIdle } from "./changes.js";
import { setHeld } from "./holds.js";
import { hasTurns, Refusal } from "./idle.js";
import { InvalidParams, parseArchive, parseHold, parseReset, parseSelfTest } from "./params.js";
import { parseRestore, restoreIfIdle } from "./restore.js";
import { parseRoute, routeIfIdle } from "./route.js";
import { SelfTest } from "./self-test.js";
import { Session } from "./session.js";
import { IN_FLIGHT, Turns } from "./turns.js";

/**
 * @typedef {(ok: boolean, payload?: object, error?: {code: string, message: string}) => void} Respond
 * @typedef {(call: {params: unknown, respond: Respond}) => Promise<void>} Handler
 *
 * @typedef {object} PluginApi
 * @property {import("./session.js").Runtime & import("./turns.js").ChannelRuntime} runtime
 * @property {(name: string, handler: Handler, options: {scope: string}) => void} registerGatewayMethod
 */

/** Read at import, so that it names the code that runs even after newer files are written over it. */
const VERSION = readVersion();

/** @returns {string} */
function readVersion() {
  try {
    return JSON.parse(readFileSync(new URL("package.json", import.meta.url), "utf8")).version;
  } catch {
    return "unknown";
  }
}

/**
 * @param {PluginApi} api
 * @returns {Record<string, (params: unknown, outlasting: Promise<unknown>[]) => Promise<object>>}
 */
function methods(api) {
  const selfTest = new SelfTest();
  const turns = new Turns();

  /**
   * @param {{agentId: string, key: string}} request
   * @param {(session: Session) => Promise<object | void>} makeChange
   */
  async function change({ agentId, key }, makeChange) {
    try {
      if ((await selfTest.failures(api.runtime, agentId, key)).length > 0) throw new Refusal("unsupported");
      const more = await makeChange(new Session(api.runtime, agentId, key));
      return { ...more, done: true, hasTurns: hasTurns() };
    } catch (error) {
      if (error instanceof Refusal) return { done: false, reason: error.reason };
      throw error;
    }
  }

  return {
    async selfTest(params) {
      const failed = await selfTest.failures(api.runtime, parseSelfTest(params).agentId);
      return { version: VERSION, ok: failed.length === 0, failed };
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
    async setHeld(params) {
      const request = parseHold(params);
      return change(request, (session) => setHeld(session, request.held));
    },
    async routeIfIdle(params) {
      const request = parseRoute(params);
      return change(request, (session) => routeIfIdle(session, request.delivery, request.expect));
    },
    async startTurn(params, outlasting) {
      outlasting.push(turns.start(api.runtime, params));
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
      async ({ params, respond }) => {
        try {
          /** @type {Promise<unknown>[]} The gateway counts work as running only while its handler does. */
          const outlasting = [];
          respond(true, await run(params, outlasting));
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

export default {
  id: "sessionwarden",
  name: "sessionwarden",
  /**
   * Never throws: a gateway that cannot take the methods starts without them, and the worker reports that.
   * @param {PluginApi} api
   */
  register(api) {
    try {
      registerMethods(api);
    } catch (error) {
      console.warn(`sessionwarden: the plugin could not add its methods: ${messageOf(error)}`);
    }
  },
};
