// Runs the package's worker as the gateway's child, starts it again when it ends, and logs for it.
//
// The worker itself ends when its standard input closes, and gives way to a daemon of the user's: src/worker/child.rs.
// All here runs in timers and listeners, where an exception would end the gateway.
import { spawn } from "node:child_process";
import { createInterface } from "node:readline";
import { NO_BINARY, packagedBinary, workerEnvironment } from "./binary.js";
import { IS_PACKAGE } from "./own-code.js";

/** @import { ChildProcess } from "node:child_process" */

const FIRST_PAUSE_MS = 1000;
/** A worker that has run for so long starts again at the first pause. */
const LONGEST_PAUSE_MS = 60_000;
/** A worker refuses a bad config at once. One that runs for so long has started. */
const STARTED_AFTER_MS = 5000;
/** The gateway gives a service five seconds to stop. A kill loses nothing. */
const KILL_AFTER_MS = 3000;
/** @type {Record<string, Level | undefined>} */
const LEVELS = { ERROR: "error", WARN: "warn", INFO: "info", DEBUG: "debug", TRACE: "debug" };

/**
 * @typedef {"error" | "warn" | "info" | "debug"} Level
 *
 * @typedef {object} ServiceContext
 * @property {string} stateDir
 * @property {Partial<Record<Level, (line: string) => void>>} logger
 * @property {{reportFailure: (error: Error) => void, clearFailure: () => void}} [serviceHealth]
 *
 * @typedef {{id: string, start: (context: ServiceContext) => void, stop: () => Promise<void>}} Service
 * @typedef {{registrationMode?: string, registerService: (service: Service) => void}} ServiceApi
 */

/**
 * @param {string} line Of the worker's JSON log. A panic, or the system's loader, writes plain text.
 * @returns {{level: Level, text: string}}
 */
function parseLine(line) {
  try {
    const { level, message, timestamp: _, ...fields } = JSON.parse(line);
    const details = Object.keys(fields).length > 0 ? ` ${JSON.stringify(fields)}` : "";
    const known = LEVELS[level];
    if (known) return { level: known, text: `${message ?? ""}${details}` };
  } catch {
    // Plain text.
  }
  return { level: "error", text: line };
}

/** @param {() => void} tell */
function tellGateway(tell) {
  try {
    tell();
  } catch {
    // The gateway revokes what it gave to a plugin that it has unloaded, and there is nobody else to tell.
  }
}

/** One worker at a time, from `start` until `stop`. */
export class Supervisor {
  #binary;
  #context;
  #pause = FIRST_PAUSE_MS;
  #isStopping = false;
  /** @type {ChildProcess | undefined} */
  #worker;
  /** @type {NodeJS.Timeout | undefined} For the next start, or for the end of the one under way. */
  #timer;

  /**
   * @param {string | undefined} binary
   * @param {ServiceContext} context
   */
  constructor(binary, context) {
    this.#binary = binary;
    this.#context = context;
  }

  start() {
    if (!this.#binary) return this.#reportFailure(NO_BINARY);
    try {
      this.#launch(this.#binary);
    } catch (error) {
      this.#startLater(`could not be started: ${error}`);
    }
  }

  /** Resolves once the worker has ended, so that the next one finds its lock free. */
  async stop() {
    this.#isStopping = true;
    clearTimeout(this.#timer);
    const worker = this.#worker;
    if (!worker?.kill("SIGTERM")) return;
    const kill = setTimeout(() => worker.kill("SIGKILL"), KILL_AFTER_MS);
    await new Promise((resolve) => worker.once("exit", resolve));
    clearTimeout(kill);
  }

  /** @param {string} binary */
  #launch(binary) {
    const args = ["--child-of-gateway", "--state-dir", this.#context.stateDir, "--log-format", "json"];
    const began = performance.now();
    const worker = spawn(binary, args, { stdio: ["pipe", "ignore", "pipe"], env: workerEnvironment() });
    let lastError = "";
    this.#worker = worker;
    this.#timer = setTimeout(() => tellGateway(() => this.#context.serviceHealth?.clearFailure()), STARTED_AFTER_MS);
    // `close` follows, even for a program that could not be run.
    worker.on("error", (error) => (lastError = error.message));
    worker.on("close", (code, signal) => {
      this.#worker = undefined;
      clearTimeout(this.#timer);
      if (this.#isStopping) return;
      if (code === 0 || performance.now() - began >= LONGEST_PAUSE_MS) this.#pause = FIRST_PAUSE_MS;
      this.#startLater(code === 0 ? undefined : `ended with ${code ?? signal}${lastError && `: ${lastError}`}`);
    });
    // Out of file descriptors, Node makes no pipes.
    if (!worker.stderr) return;
    const onError = (/** @type {Error} */ error) => this.#log("warn", `cannot reach the worker: ${error.message}`);
    worker.stdin.on("error", onError);
    const lines = createInterface({ input: worker.stderr }).on("error", onError);
    lines.on("line", (line) => {
      const { level, text } = parseLine(line);
      lastError = level === "error" ? text : "";
      this.#log(level, text);
    });
  }

  /** @param {string | undefined} failure None if it was asked to end, or has given way. */
  #startLater(failure) {
    if (failure) this.#reportFailure(`the worker starts again in ${this.#pause / 1000} s; it ${failure}`);
    this.#timer = setTimeout(() => this.start(), this.#pause);
    this.#pause = Math.min(this.#pause * 2, LONGEST_PAUSE_MS);
  }

  /** @param {string} text */
  #reportFailure(text) {
    this.#log("error", text);
    tellGateway(() => this.#context.serviceHealth?.reportFailure(new Error(text)));
  }

  /**
   * @param {Level} level
   * @param {string} text
   */
  #log(level, text) {
    tellGateway(() => this.#context.logger[level]?.(`sessionwarden: ${text}`));
  }
}

/** @param {ServiceApi} api */
export function addWorkerService(api) {
  if (!IS_PACKAGE || api.registrationMode === "cli-metadata") return;
  /** @type {Supervisor | undefined} */
  let supervisor;
  api.registerService({
    id: "sessionwarden-worker",
    start(context) {
      supervisor = new Supervisor(packagedBinary(), context);
      supervisor.start();
    },
    stop: async () => supervisor?.stop(),
  });
}
