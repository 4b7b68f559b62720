// Times the plugin's hook on the file of pauses in a state directory, and prints the milliseconds as JSON.
import { enforcePauses } from "../../plugin/pause-hooks.js";

const [stateDir, ...keys] = process.argv.slice(2);
const TURNS = 10_000;

/** @type {(event: object, turn: object) => object | undefined} */
let hook;
enforcePauses(
  {
    config: { plugins: { entries: { sessionwarden: { hooks: { allowConversationAccess: true } } } } },
    runtime: { state: { resolveStateDir: () => stateDir } },
    logger: console,
    on: (_, added) => (hook = added),
    agent: { events: { registerAgentEventSubscription() {} } },
    registerGatewayMethod() {},
  },
  { clientMode: () => undefined, abort: () => true },
);

/** @param {string} sessionKey */
function timeTurns(sessionKey) {
  let refused = 0;
  const times = Array.from({ length: TURNS }, (_, run) => {
    const turn = { runId: `run-${run}`, agentId: "main", sessionKey, trigger: "user", channel: "telegram", senderId: "2" };
    const began = performance.now();
    if (hook({}, turn)) refused++;
    return performance.now() - began;
  });
  const sorted = times.toSorted((a, b) => a - b);
  return { isRefused: refused === TURNS, first: times[0], median: sorted[TURNS / 2], p99: sorted[TURNS * 0.99] };
}

console.log(JSON.stringify(keys.map(timeTurns)));
