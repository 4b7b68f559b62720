// The package's entry. Packing points its paths at the plugin's code, whose folder is named after its content.
//
// 2026.8 restarts for an update within the same process, where Node keeps each module that it has loaded, this one too.
// A new folder is a new module. The entry itself has to keep its name, or that release's installer fails the update.
import { existsSync, readdirSync } from "node:fs";
import { createRequire } from "node:module";
import loaded from "../../plugin/index.js";

/** @returns {typeof loaded} */
function installed() {
  if (existsSync(new URL("../../plugin/index.js", import.meta.url))) return loaded;
  try {
    const code = readdirSync(new URL(".", import.meta.url)).find((name) => name.startsWith("code-"));
    return createRequire(import.meta.url)(`./${code}/index.js`).default;
  } catch (error) {
    console.warn(`sessionwarden: cannot load the updated plugin; stop the gateway and start it again: ${error}`);
    return loaded;
  }
}

/** @type {typeof loaded} */
export default { ...loaded, register: (api) => installed().register(api) };
