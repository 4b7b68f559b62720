// Everything that the plugin takes from the gateway: the types of the plugin SDK's part, and the internals.
import { realpathSync } from "node:fs";
import { createRequire } from "node:module";
import { basename, dirname, join } from "node:path";

/** @typedef {any} PluginApi */

/** @param {string} name */
const shared = (name) => Reflect.get(globalThis, Symbol.for(`openclaw.${name}`));

/** @param {string} file */
function gatewayModule(file) {
  const main = realpathSync(process.argv[1]);
  const folder = basename(dirname(main)) === "dist" ? dirname(main) : join(dirname(main), "dist");
  return createRequire(main)(join(folder, file));
}

export const admissions = () => shared("sessionLifecycleAdmissionState").activeAdmissions;
export const tickets = () => shared("replyAdmissionTickets")?.tails;
export const performReset = (params) => gatewayModule("sessions.runtime.js").performGatewaySessionReset(params);
export const countSubagents = (key) => gatewayModule("run-subagent-registry.runtime.js").countActiveDescendantRuns(key);
