// `openclaw warden …`, which hands its arguments, its terminal and its signals to the package's binary.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { constants } from "node:os";
import { NO_BINARY, packagedBinary, workerEnvironment } from "./binary.js";
import { IS_PACKAGE } from "./own-code.js";

/** packaging/npm/build puts the same into the package's manifest. */
const COMMAND = { name: "warden", description: "Look after sessions with sessionwarden", hasSubcommands: true };
/** @type {NodeJS.Signals[]} */
const PASSED_ON = ["SIGINT", "SIGTERM", "SIGHUP"];

/**
 * @typedef {object} CliApi
 * @property {string} [registrationMode]
 * @property {(add: (cli: {program: any}) => void, options: {descriptors: object[]}) => void} registerCli
 */

/**
 * As they were typed: the gateway's parser would drop a `--`.
 * @param {string[]} argv
 */
function ownArguments(argv) {
  return argv.slice(argv.findIndex((word, at) => word === COMMAND.name && argv[at - 1] !== "--profile") + 1);
}

/**
 * @param {string[]} args
 * @returns {Promise<number>} The exit code, as a shell gives it.
 */
async function runWorker(args) {
  const binary = packagedBinary();
  if (!binary) {
    console.error(`sessionwarden: ${NO_BINARY}`);
    return 1;
  }
  const worker = spawn(binary, args, { stdio: "inherit", env: workerEnvironment() });
  const passOn = (/** @type {NodeJS.Signals} */ signal) => void worker.kill(signal);
  for (const signal of PASSED_ON) process.on(signal, passOn);
  try {
    const [code, signal] = await once(worker, "exit");
    return code ?? 128 + constants.signals[/** @type {NodeJS.Signals} */ (signal)];
  } finally {
    for (const signal of PASSED_ON) process.off(signal, passOn);
  }
}

/** @param {CliApi} api */
export function addWardenCommand(api) {
  if (!IS_PACKAGE) return;
  api.registerCli(
    ({ program }) => {
      const command = program.command(COMMAND.name).description(COMMAND.description);
      command.helpOption(false).allowUnknownOption().allowExcessArguments().argument("[args...]");
      command.action(async () => {
        process.exitCode = await runWorker(ownArguments(process.argv));
      });
    },
    // `machineOutput` keeps the gateway's banner and log out of standard output.
    { descriptors: [{ ...COMMAND, machineOutput: () => true }] },
  );
}
