// The installed gateway that this process runs: its files, and what tells it from any other build.
import { createHash } from "node:crypto";
import { existsSync, realpathSync } from "node:fs";
import { readdir, readFile, stat } from "node:fs/promises";
import { createRequire } from "node:module";
import { basename, dirname, join } from "node:path";

/** openclaw.mjs, or a file in dist/. */
export function mainFile() {
  return realpathSync(process.argv[1]);
}

function distFolder() {
  const folder = dirname(mainFile());
  return basename(folder) === "dist" ? folder : join(folder, "dist");
}

/** @type {Map<string, Record<string, any>>} */
const modules = new Map();

/**
 * The gateway's own instance of a file in its dist/ folder, with no exports if there is no such file.
 * @param {string} file
 */
export function gatewayModule(file) {
  let loaded = modules.get(file);
  if (!loaded) {
    const path = join(distFolder(), file);
    loaded = /** @type {Record<string, any>} */ (existsSync(path) ? createRequire(mainFile())(path) : {});
    modules.set(file, loaded);
  }
  return loaded;
}

/**
 * A fork or a patch can keep the release's name. Reading all the code would take seconds, so this goes by the name,
 * size and time of each file of code.
 * @returns {Promise<string>}
 */
async function fingerprint() {
  const dist = distFolder();
  const folders = [dist, join(dist, "plugin-sdk")].filter(existsSync);
  const listings = await Promise.all(folders.map(describeCode));
  const manifest = await readFile(join(dist, "../package.json"));
  return createHash("sha256").update(manifest).update(listings.join()).digest("hex").slice(0, 16);
}

/** @param {string} folder */
async function describeCode(folder) {
  const names = (await readdir(folder)).filter((name) => /\.[cm]?js$/.test(name)).toSorted();
  const files = await Promise.all(names.map((name) => stat(join(folder, name))));
  return files.map((file, index) => `${names[index]} ${file.size} ${Math.floor(file.mtimeMs / 1000)}`).join("\n");
}

/** @type {Promise<string> | undefined} Taken once, so that it does not follow an upgrade that has not been started. */
let id;

/** With `node` and `program`, another instance of it can be started. */
export async function describeBuild() {
  return { id: await (id ??= fingerprint()), node: process.execPath, program: mainFile() };
}
