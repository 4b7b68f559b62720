// Lets `sessionwarden prove` keep a change waiting at a chosen step, so that a message can overtake it.

/**
 * Does nothing outside the scratch gateway of a trial.
 * @param {string} key
 * @param {"commit" | "entry"} step Before the last test for idleness, or between the transcript and the entry.
 * @returns {Promise<void> | undefined}
 */
export function trialStop(key, step) {
  return Reflect.get(globalThis, Symbol.for("sessionwarden.trial"))?.stopAt(key, step);
}
