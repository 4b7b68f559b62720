// Proves on a key that does not exist, and without a write, what the changes rely on.
import { randomUUID } from "node:crypto";
import { isAdmitted, Refusal } from "./idle.js";
import { performReset } from "./internals.js";
import { Session } from "./session.js";

async function selfTest(api, agentId) {
  const probe = new Session(api.runtime, agentId, `agent:${agentId}:sessionwarden-probe:${randomUUID()}`);
  const reset = (assertCurrent) =>
    performReset({ key: probe.key, reason: "reset", commandSource: "sessionwarden", assertCurrent }).catch((e) => e);
  const stop = () => {
    throw new Refusal("unsupported");
  };
  const failed = [];
  const admitted = Promise.withResolvers();
  const finished = Promise.withResolvers();
  const held = probe.store.runWithWorkAdmission(probe.at, (signal) => {
    signal.addEventListener("abort", finished.resolve);
    admitted.resolve(signal);
    return finished.promise;
  });
  try {
    const signal = await Promise.race([admitted.promise, held]);
    if (!isAdmitted(probe.key)) failed.push("A running turn cannot be seen.");
    if (!((await reset(stop)) instanceof Refusal) || signal.aborted) failed.push("A reset cannot be called off.");
    let calls = 0;
    let sameTick = false;
    await reset(() => {
      if (calls++) stop();
      queueMicrotask(() => (sameTick = signal.aborted));
    });
    if (!sameTick) failed.push("A turn can start between the idle test and a reset.");
  } finally {
    finished.resolve();
    await held;
  }
  return failed;
}

export function cachedSelfTest(api) {
  let result;
  return (agentId) => (result ??= selfTest(api, agentId));
}
