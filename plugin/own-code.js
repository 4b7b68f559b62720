// Which code of the plugin this is, and how it was installed. All is read at import, so that it names the code that
// runs even after newer files are written over it.
import { createHash } from "node:crypto";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";

const CODE = dirname(fileURLToPath(import.meta.url));

/** The npm package has the code in a folder of its own: see packaging/npm/build. */
export const IS_PACKAGE = !existsSync(join(CODE, "package.json"));
/** The folder with package.json. */
export const ROOT = IS_PACKAGE ? dirname(CODE) : CODE;

export const VERSION = orUnknown(() => JSON.parse(readFileSync(join(ROOT, "package.json"), "utf8")).version);
export const DIGEST = orUnknown(digestOfCode);

/** src/gateway/plugin/mod.rs takes the same digest of the files that are built into the worker. */
function digestOfCode() {
  const names = readdirSync(CODE).filter((name) => name.endsWith(".js") && !name.startsWith("."));
  const hash = createHash("sha256");
  for (const name of names.toSorted()) hash.update(`${name}\0`).update(readFileSync(join(CODE, name))).update("\0");
  return hash.digest("hex").slice(0, 16);
}

/** @param {() => string} read */
function orUnknown(read) {
  try {
    return read();
  } catch {
    return "unknown";
  }
}
