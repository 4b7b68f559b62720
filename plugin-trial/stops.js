// Keeps one message or one change waiting at a chosen step, until the trial lets it go on.

/** @typedef {{step: string, isReached: boolean, gate: PromiseWithResolvers<void>}} Stop */

class Stops {
  /** @type {Map<string, Stop>} By session key. */
  #byKey = new Map();

  /**
   * @param {string} key
   * @param {string} step
   */
  set(key, step) {
    this.#byKey.set(key, { step, isReached: false, gate: Promise.withResolvers() });
  }

  /** @param {string} key */
  isReached(key) {
    return this.#byKey.get(key)?.isReached ?? false;
  }

  /** @param {string} key */
  release(key) {
    this.#byKey.get(key)?.gate.resolve();
    this.#byKey.delete(key);
  }

  /**
   * Only the first to come waits.
   * @param {string} key
   * @param {string} step
   */
  async stopAt(key, step) {
    const stop = this.#byKey.get(key);
    if (stop?.step !== step || stop.isReached) return;
    stop.isReached = true;
    await stop.gate.promise;
  }
}

const NAME = Symbol.for("sessionwarden.trial");
// The gateway can load a plugin more than once, and sessionwarden's own plugin looks for the stops here.
if (!Reflect.has(globalThis, NAME)) Reflect.set(globalThis, NAME, new Stops());

/** @type {Stops} */
export const stops = Reflect.get(globalThis, NAME);
