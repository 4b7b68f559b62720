// What has to be remembered of refused turns: who has been told, and which spooled messages got no answer.
//
// Each fact is an empty file, in a folder named for the end of its pause. So it outlasts a restart, the several
// instances of the plugin in one gateway share it, and the worker can read it while the gateway is down.
import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { readdir, rm } from "node:fs/promises";
import { join } from "node:path";

/** Under the state directory. src/gateway/plugin/pauses.rs reads it. */
const FOLDER = "sessionwarden/refusals";
/** After the end of the pause, for a worker that was down when its message was refused. */
const KEPT_MS = 7 * 24 * 3_600_000;

export class Refusals {
  #folder;

  /** @param {string} stateDir */
  constructor(stateDir) {
    this.#folder = join(stateDir, FOLDER);
  }

  /**
   * @param {number} until The end of the pause.
   * @param {string} name
   * @returns {boolean} Whether it is new.
   */
  note(until, name) {
    const period = join(this.#folder, String(until));
    const file = join(period, name);
    if (existsSync(file)) return false;
    // What cannot be removed now is tried again with the next period.
    if (mkdirSync(period, { recursive: true, mode: 0o700 })) this.#removeOld().catch(() => {});
    writeFileSync(file, "", { mode: 0o600 });
    return true;
  }

  async #removeOld() {
    const old = (await readdir(this.#folder)).filter((until) => Number(until) + KEPT_MS < Date.now());
    await Promise.all(old.map((until) => rm(join(this.#folder, until), { recursive: true })));
  }
}
