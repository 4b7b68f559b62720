import { existsSync, renameSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

/** @returns {Promise<void>} */
export default async function pauseReset() {
  const asked = join(homedir(), "pause-reset");
  const paused = join(homedir(), "reset-paused");
  if (!existsSync(asked)) return;
  renameSync(asked, paused);
  while (existsSync(paused)) await sleep(20);
}
