// `/warden` and `/resume`. The worker is told who asked, where and what; it decides, and words the answer.
import { execFile } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { delimiter, isAbsolute, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { NO_BINARY, packagedBinary, workerEnvironment } from "./binary.js";
import { mainFile } from "./build.js";
import { IS_PACKAGE } from "./own-code.js";
import { sendPlain } from "./send.js";

const COMMANDS = {
  warden: "Session status, reset and restore (owner only)",
  resume: "Go back to an earlier conversation",
};
/** Under the state directory. As for the worker, the first that is there counts. */
const SETTINGS = ["sessionwarden/config.json5", "sessionwarden/config.json"];
/** Under the state directory. src/gateway/chat.rs writes it. */
const BINARY_NOTE = "sessionwarden/binary-path";
const TRY_LATER = 75;
/** Before each try of an action. The first lets the answer go out; together they outlast a usual turn. */
const WAITS_MS = [700, 700, 1000, 1500, 2000, 3000, 5000, 5000, 10_000, 10_000, 20_000];
/** A call that hangs would hold up its chat. A killed worker loses nothing. */
const LONGEST_CALL_MS = 120_000;
/** Anyone can send a command, so this many at once is all that the unauthorised get. */
const MAX_UNAUTHORISED_CALLS = 4;

const OUT_OF_REACH =
  "the gateway cannot reach the sessionwarden program, as when that runs in another container. " +
  "If it is on the gateway's machine, run `sessionwarden setup` there";
const NO_ANSWER = "sessionwarden gave no answer. The gateway's log has the cause.";

/**
 * @typedef {object} CommandContext
 * @property {string} channel
 * @property {boolean} isAuthorizedSender
 * @property {object} config
 * @property {string} [args]
 * @property {string} [senderId]
 * @property {string} [accountId]
 * @property {string} [from]
 * @property {string} [to]
 * @property {string | number} [messageThreadId]
 * @property {string} [agentId]
 * @property {string} [sessionKey]
 *
 * @typedef {{text: string, action?: object | null, to?: string | null}} Answer
 * @typedef {(context: CommandContext) => Promise<{text: string}>} CommandHandler
 * @typedef {{name: string, description: string, acceptsArgs: boolean, requireAuth: boolean}} Command
 *
 * @typedef {object} ChatApi
 * @property {{state: {resolveStateDir: () => string}}} runtime
 * @property {{warn: (line: string) => void}} logger
 * @property {(command: Command & {handler: CommandHandler}) => void} registerCommand
 * @property {import("./index.js").PluginApi["registerGatewayMethod"]} registerGatewayMethod
 */

/** @param {string} file */
function readIfThere(file) {
  return existsSync(file) ? readFileSync(file, "utf8") : undefined;
}

/** @param {string} stateDir */
function isTurnedOn(stateDir) {
  const text = SETTINGS.map((name) => readIfThere(join(stateDir, name))).find((each) => each !== undefined);
  // The line break lets a file hold nothing, or only comments.
  return Boolean(text) && createRequire(mainFile())("json5").parse(`[${text}\n]`)[0]?.chat?.commands === true;
}

/**
 * Looked for at each call, as an upgrade can move it.
 * @param {string} stateDir
 */
function findBinary(stateDir) {
  if (IS_PACKAGE) return packagedBinary();
  const onPath = (process.env.PATH ?? "").split(delimiter).map((folder) => join(folder, "sessionwarden"));
  const noted = readIfThere(join(stateDir, BINARY_NOTE)) ?? "";
  return [noted, ...onPath].find((path) => isAbsolute(path) && existsSync(path));
}

class Chat {
  #unauthorisedCalls = 0;

  /**
   * @param {string} stateDir
   * @param {ChatApi["logger"]} logger
   */
  constructor(stateDir, logger) {
    this.stateDir = stateDir;
    this.logger = logger;
  }

  /**
   * @param {string} command
   * @param {CommandContext} context
   */
  async answer(command, context) {
    const { args, channel, accountId, senderId, isAuthorizedSender, from, agentId, sessionKey } = context;
    const request = { command, args, channel, accountId, senderId, isAuthorizedSender, from, agentId, sessionKey };
    const share = isAuthorizedSender ? 0 : 1;
    if (share > 0 && this.#unauthorisedCalls >= MAX_UNAUTHORISED_CALLS) return { text: "Too busy. Try again shortly." };
    this.#unauthorisedCalls += share;
    const answer = await this.#ask(request).finally(() => (this.#unauthorisedCalls -= share));
    if (answer?.action) {
      // Not awaited: the command may keep its session busy until it has been answered.
      this.#act({ ...request, action: answer.action }, { ...context, to: answer.to ?? context.to }).catch((error) =>
        this.logger.warn(`sessionwarden: the result of /${command} did not reach its chat: ${error}`),
      );
    }
    return { text: answer?.text ?? NO_ANSWER };
  }

  /**
   * @param {object} request
   * @param {CommandContext} context
   */
  async #act(request, { config, channel, to = "", accountId, messageThreadId }) {
    let answer;
    for (const [index, wait] of WAITS_MS.entries()) {
      await sleep(wait, undefined, { ref: false });
      answer = await this.#ask({ ...request, isLastTry: index === WAITS_MS.length - 1 });
      if (answer) break;
    }
    const { sent, error } = await sendPlain(config, channel, to, answer?.text ?? NO_ANSWER, accountId, messageThreadId);
    if (!sent) throw new Error(error);
  }

  /**
   * Never synchronous, as the worker calls back into this process.
   * @param {object} request
   * @returns {Promise<Answer | undefined>} Nothing if it is to be tried later.
   */
  async #ask(request) {
    try {
      const binary = findBinary(this.stateDir);
      if (!binary) return { text: `Nothing was done: ${IS_PACKAGE ? NO_BINARY : OUT_OF_REACH}.` };
      const { error, out, err } = await run(binary, ["chat", "--state-dir", this.stateDir], JSON.stringify(request));
      if (error?.code === TRY_LATER) return undefined;
      if (err.trim()) this.logger.warn(`sessionwarden: chat command: ${err.trim()}`);
      if (error) throw new Error(`${binary} ended with ${error.code ?? error.signal}`);
      return JSON.parse(out);
    } catch (error) {
      this.logger.warn(`sessionwarden: a chat command got no answer: ${error}`);
      return { text: NO_ANSWER };
    }
  }
}

/**
 * @param {string} binary
 * @param {string[]} args
 * @param {string} input
 * @returns {Promise<{error: import("node:child_process").ExecFileException | null, out: string, err: string}>}
 */
function run(binary, args, input) {
  const options = { env: IS_PACKAGE ? workerEnvironment() : process.env, timeout: LONGEST_CALL_MS };
  return new Promise((resolve) => {
    const child = execFile(binary, args, options, (error, out, err) => resolve({ error, out, err }));
    // If it ends without reading, its exit code says so. An unheard error here would end the gateway.
    child.stdin?.on("error", () => {}).end(input);
  });
}

/**
 * With a command registered, each reload of the plugins restarts Telegram, and a `/plugins install` from a chat then
 * aborts itself over and over. So there is none until the worker's file asks for them.
 * @param {ChatApi} api
 */
export function registerChat(api) {
  const stateDir = api.runtime.state.resolveStateDir();
  if (!isTurnedOn(stateDir)) return;
  const chat = new Chat(stateDir, api.logger);
  for (const [name, description] of Object.entries(COMMANDS)) {
    // The gateway's own check would refuse every sender of plain text but its owners. The worker makes the check.
    const handler = (/** @type {CommandContext} */ context) => chat.answer(name, context);
    api.registerCommand({ name, description, acceptsArgs: true, requireAuth: false, handler });
  }
  api.registerGatewayMethod(
    "sessionwarden.describeChat",
    async ({ respond }) => respond(true, { hasBinary: findBinary(stateDir) !== undefined }),
    { scope: "operator.admin" },
  );
}
