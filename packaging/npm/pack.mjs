// What packaging/npm/build runs: it lays out one npm package, and packs it. Nothing is published.
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import fs from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { parseArgs } from "node:util";
import { gzipSync } from "node:zlib";

const PLATFORMS = ["linux-x64", "linux-arm64", "darwin-x64", "darwin-arm64"];
const USAGE = `usage:
  packaging/npm/build BINARY [FOLDER]               plugin and binary in one tarball, for this machine
  packaging/npm/build --registry BINARY [FOLDER]    the registry's package with the binary alone
  packaging/npm/build --registry-main [FOLDER]      the registry's main package, which depends on those

  --platform NAME    for a binary of another machine: ${PLATFORMS.join(", ")}
  --fast             compress lightly`;

const SOURCE = resolve(import.meta.dirname, "../..");
const PLUGIN = join(SOURCE, "plugin");
const HERE = `${process.platform}-${process.arch}`;
const OLDEST_GATEWAY = ">=2026.8.2";
const DESCRIPTION = "Looks after an OpenClaw gateway's sessions: scheduled resets, retention, health and undo.";
/** As plugin/cli.js adds it. */
const COMMAND = { name: "warden", description: "Look after sessions with sessionwarden", hasSubcommands: true };
const { name: NAME, version: VERSION } = readJson(join(PLUGIN, "package.json"));

/** @param {string} file */
function readJson(file) {
  return JSON.parse(fs.readFileSync(file, "utf8"));
}

/**
 * @param {string} file
 * @param {object} value
 */
function writeJson(file, value) {
  fs.writeFileSync(file, `${JSON.stringify(value, null, 2)}\n`);
}

/**
 * @param {string} from
 * @param {string} to
 * @param {number} mode
 */
function copy(from, to, mode = 0o644) {
  fs.mkdirSync(resolve(to, ".."), { recursive: true });
  fs.writeFileSync(to, fs.readFileSync(from), { mode });
}

/**
 * By the magic number and the processor in an ELF or Mach-O header.
 * @param {string} binary
 * @returns {string | undefined}
 */
function platformOf(binary) {
  const header = fs.readFileSync(binary).subarray(0, 20).toString("hex");
  const [magic, machOProcessor, elfProcessor] = [header.slice(0, 8), header.slice(8, 16), header.slice(36)];
  if (magic === "7f454c46") return { "3e00": "linux-x64", b700: "linux-arm64" }[elfProcessor];
  if (magic === "cffaedfe") return { "07000001": "darwin-x64", "0c000001": "darwin-arm64" }[machOProcessor];
  return undefined;
}

/**
 * @param {string} root
 * @param {string} binary
 * @param {string} platform
 * @returns {object} What package.json needs for it.
 */
function addBinary(root, binary, platform) {
  if (!PLATFORMS.includes(platform)) throw new Error(`there is no package for ${platform}\n${USAGE}`);
  const found = platformOf(binary);
  if (!found) throw new Error(`${binary} is not a program for any of ${PLATFORMS.join(", ")}`);
  if (found !== platform) throw new Error(`${binary} is for ${found}, not ${platform}; give --platform ${found}`);
  const packed = join(root, "bin", NAME);
  copy(binary, packed, 0o755);
  const says = platform === HERE ? execFileSync(packed, ["--version"], { encoding: "utf8" }).trim() : undefined;
  if (says !== undefined && says !== `${NAME} ${VERSION}`) {
    throw new Error(`${binary} is "${says}", but the plugin is version ${VERSION}; build it from this source`);
  }
  const [os, cpu] = platform.split("-");
  return { os: [os], cpu: [cpu] };
}

/**
 * entry.mjs says why the code's folder is named after its content.
 * @param {string} root
 * @returns {{type: string, openclaw: {install: object}}} What package.json needs for it.
 */
function addPlugin(root) {
  const names = fs.readdirSync(PLUGIN).filter((name) => name.endsWith(".js") && !name.startsWith("."));
  const hash = createHash("sha256").update(VERSION);
  for (const name of names.toSorted()) hash.update(name).update(fs.readFileSync(join(PLUGIN, name)));
  const code = `code-${hash.digest("hex").slice(0, 12)}`;
  for (const name of names) copy(join(PLUGIN, name), join(root, code, name));
  const entry = fs.readFileSync(join(import.meta.dirname, "entry.mjs"), "utf8");
  fs.writeFileSync(join(root, "index.js"), entry.replaceAll("../../plugin/", `./${code}/`));
  copy(join(SOURCE, "README.md"), join(root, "README.md"));

  const manifest = readJson(join(PLUGIN, "openclaw.plugin.json"));
  writeJson(join(root, "openclaw.plugin.json"), {
    ...manifest,
    description: DESCRIPTION,
    activation: { ...manifest.activation, onCommands: [...(manifest.activation.onCommands ?? []), COMMAND.name] },
    cliCommands: [COMMAND],
  });
  const openclaw = {
    extensions: ["./index.js"],
    compat: { pluginApi: OLDEST_GATEWAY },
    install: { minHostVersion: OLDEST_GATEWAY },
  };
  return { type: "module", openclaw };
}

/** @param {string} root */
function addMainPackage(root) {
  const { openclaw, ...plugin } = addPlugin(root);
  const packages = PLATFORMS.map((platform) => `${NAME}-${platform}`);
  return {
    ...plugin,
    optionalDependencies: Object.fromEntries(packages.map((name) => [name, VERSION])),
    openclaw: { ...openclaw, install: { ...openclaw.install, requiredPlatformPackages: packages } },
  };
}

/** @param {string} scratch */
function build(scratch) {
  const flag = /** @type {const} */ ({ type: "boolean" });
  const { values: flags, positionals } = parseArgs({
    allowPositionals: true,
    options: { registry: flag, "registry-main": flag, fast: flag, help: flag, platform: { type: "string" } },
  });
  if (flags.help) return USAGE;
  const [binary, folder = ".", ...extra] = flags["registry-main"] ? ["", ...positionals] : positionals;
  if (binary === undefined || extra.length > 0) throw new Error(USAGE);
  const [root, platform] = [join(scratch, "package"), flags.platform ?? HERE];

  let [name, file, fields] = [NAME, `${NAME}-${VERSION}`, {}];
  if (flags["registry-main"]) {
    fields = addMainPackage(root);
  } else if (flags.registry) {
    [name, file] = [`${NAME}-${platform}`, `${NAME}-${platform}-${VERSION}`];
    fields = addBinary(root, binary, platform);
  } else {
    file += `-${platform}`;
    // Under the registry's name, it must not be published in place of the main package.
    fields = { private: true, ...addBinary(root, binary, platform), ...addPlugin(root) };
  }
  writeJson(join(root, "package.json"), { name, version: VERSION, description: DESCRIPTION, ...fields });

  // Without the variable, the tar of macOS adds a file of attributes for each of ours.
  const env = { ...process.env, COPYFILE_DISABLE: "1" };
  const tar = execFileSync("tar", ["--format=ustar", "-cf", "-", "package"], { cwd: scratch, env, maxBuffer: Infinity });
  const tarball = resolve(folder, `${file}.tgz`);
  fs.mkdirSync(folder, { recursive: true });
  fs.writeFileSync(tarball, gzipSync(tar, { level: flags.fast ? 1 : 6 }));
  return tarball;
}

process.umask(0o022);
const scratch = fs.mkdtempSync(join(tmpdir(), "sessionwarden-npm-"));
try {
  console.log(build(scratch));
} catch (error) {
  console.error(`packaging/npm/build: ${error instanceof Error ? error.message : error}`);
  process.exitCode = 2;
} finally {
  fs.rmSync(scratch, { recursive: true });
}
