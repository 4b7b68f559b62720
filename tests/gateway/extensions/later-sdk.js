// For tests. Gives the real SDK of 2026.9.6 the manner that the source of 2026.11.10 shows:
//
// - reads and writes are asynchronous, and other tasks run before they take effect;
// - the older forms are gone, as far as sessionwarden's plugin can tell;
// - a plugin's admission is the session's turn: it waits for a running one, shows as one, and keeps messages waiting.
import { setTimeout as sleep } from "node:timers/promises";

const THREAD_MS = 5;
const held = new Map();
let realSign = () => undefined;

globalThis[Symbol.for("later-sdk.turns")] = {
  wait: (key) => held.get(key),
  async take(at, run, admit) {
    at.signal?.throwIfAborted();
    if (held.has(at.sessionKey) || realSign(at.sessionKey)) return sleep(20).then(() => this.take(at, run, admit));
    const turn = Promise.withResolvers();
    held.set(at.sessionKey, turn.promise);
    return admit(at, run).finally(() => {
      held.delete(at.sessionKey);
      turn.resolve();
    });
  },
};

export function signOfTurn(real) {
  realSign = real;
  return (key) => (held.has(key) ? "held" : real(key));
}

/** The gateway's own code goes on using the older form. */
function removed(name, call) {
  return function (...args) {
    if (/\/sdk-calls\.js/.test(new Error().stack.split("\n")[2])) throw new Error(`${name} has been removed`);
    return call.apply(this, args);
  };
}

function delayed(call) {
  return async function (...args) {
    await sleep(THREAD_MS);
    const result = await call.apply(this, args);
    await sleep(THREAD_MS);
    return result;
  };
}

export function changeManager(manager) {
  for (const name of ["appendResetBoundary", "appendMessage", "persist", "removeTrailingEntries"]) {
    const call = manager.prototype[name];
    Object.assign(manager.prototype, { [name]: removed(name, call), [`${name}Async`]: delayed(call) });
  }
  manager.open = removed("open", manager.open);
}

export function storeCalls({ getSessionEntry, patchSessionEntry }) {
  return {
    getSessionEntry: removed("getSessionEntry", getSessionEntry),
    patchSessionEntry: removed("patchSessionEntry", patchSessionEntry),
    getSessionEntryAsync: delayed(getSessionEntry),
    prepareSessionEntryPatch: delayed(({ prepare, authority, ...rest }) =>
      patchSessionEntry({ ...rest, update: prepare, assertCommitAllowed: authority?.assertCurrent }),
    ),
  };
}
