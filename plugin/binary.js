// The worker's binary, where the plugin came with one, and the environment in which the plugin runs it.
import { existsSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { mainFile } from "./build.js";
import { IS_PACKAGE, ROOT } from "./own-code.js";

const BINARY = "bin/sessionwarden";
const PLATFORM_PACKAGE = `sessionwarden-${process.platform}-${process.arch}`;
/** With these, the worker would tell the gateway's service manager that the gateway is ready, alive or stopping. */
const OF_THE_GATEWAYS_SERVICE = ["NOTIFY_SOCKET", "WATCHDOG_PID", "WATCHDOG_USEC"];

/** The installer succeeds even if the registry lacks the platform's package. */
export const NO_BINARY =
  `the package came without ${PLATFORM_PACKAGE}, which holds the worker. ` +
  "Install it again, or install a tarball that was built for this machine";

/**
 * The binary in this package, else the one in the package for this platform. A plugin that the worker wrote has none.
 * @returns {string | undefined}
 */
export function packagedBinary() {
  if (!IS_PACKAGE) return undefined;
  const own = join(ROOT, BINARY);
  if (existsSync(own)) return own;
  try {
    return join(dirname(createRequire(import.meta.url).resolve(`${PLATFORM_PACKAGE}/package.json`)), BINARY);
  } catch {
    return undefined;
  }
}

/**
 * The gateway's environment, with how the user types the worker's commands, and what starts this build of OpenClaw.
 * A service's PATH may have neither `openclaw` nor this Node.
 * @returns {NodeJS.ProcessEnv}
 */
export function workerEnvironment() {
  const inherited = Object.entries(process.env).filter(([name]) => !OF_THE_GATEWAYS_SERVICE.includes(name));
  const profile = process.env.OPENCLAW_PROFILE?.trim();
  const isNamed = profile && profile !== "default" && /^[\w-]+$/.test(profile);
  return {
    ...Object.fromEntries(inherited),
    SESSIONWARDEN_COMMAND: isNamed ? `openclaw --profile ${profile} warden` : "openclaw warden",
    SESSIONWARDEN_NODE: process.execPath,
    SESSIONWARDEN_OPENCLAW: mainFile(),
  };
}
