// For tests. If a message says SHOW-CALLER, the prompt gets the scopes of the client whose call the turn runs in.
// The gateway goes by that client when a tool or a plugin asks something of it.
import { getPluginRuntimeGatewayRequestScope } from "openclaw/plugin-sdk/plugin-runtime";

/** @param {{prompt: string}} turn */
function showCaller({ prompt }) {
  if (!prompt.includes("SHOW-CALLER")) return undefined;
  const scopes = getPluginRuntimeGatewayRequestScope()?.client?.connect.scopes;
  return { prependContext: `caller: ${scopes?.join() ?? "nobody"}` };
}

export default {
  id: "show-caller",
  name: "show-caller",
  /** @param {{on(hook: string, handler: typeof showCaller): void}} api */
  register(api) {
    api.on("before_prompt_build", showCaller);
  },
};
