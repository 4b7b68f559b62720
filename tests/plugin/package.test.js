// What packaging/npm/build packs, unpacked as an installer would. tests/gateway/test_add_on.py has real installers.
import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import fs from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";
import { DIGEST, VERSION } from "../../plugin/own-code.js";

const BUILD = join(import.meta.dirname, "../../packaging/npm/build");
const HERE = `${process.platform}-${process.arch}`;
const HEADERS = {
  "linux-x64": "7f454c46" + "00".repeat(14) + "3e00",
  "linux-arm64": "7f454c46" + "00".repeat(14) + "b700",
  "darwin-x64": "cffaedfe07000001",
  "darwin-arm64": "cffaedfe0c000001",
};
const scratch = fs.realpathSync(fs.mkdtempSync(join(tmpdir(), "sessionwarden-")));
after(() => fs.rmSync(scratch, { recursive: true }));

const readJson = (...path) => JSON.parse(fs.readFileSync(join(...path), "utf8"));
const codeFolder = (root) => fs.readdirSync(root).find((name) => name.startsWith("code-"));
const build = (...args) => spawnSync(process.execPath, [BUILD, ...args], { cwd: scratch, encoding: "utf8" });

function binaryFor(platform) {
  fs.writeFileSync(join(scratch, platform), Buffer.from(HEADERS[platform], "hex"));
  return platform;
}

function unpack(built, folder) {
  assert.equal(built.status, 0, built.stderr);
  const root = join(scratch, folder);
  fs.mkdirSync(root, { recursive: true });
  execFileSync("tar", ["-xzf", built.stdout.trim(), "--strip-components=1", "-C", root]);
  return root;
}

/** Runs `openclaw ARGS` as far as the plugin has a part in it. */
function openclaw(root, ...args) {
  const entry = join(root, readJson(root, "package.json").openclaw.extensions[0]);
  const program = `const { default: plugin } = await import(${JSON.stringify(entry)});
    const command = new Proxy({}, { get: (_, name) => (given) => (name === "action" ? given() : command) });
    plugin.register({ registrationMode: "cli-metadata", registerCli: (add) => add({ program: command }) });`;
  fs.writeFileSync(join(scratch, "openclaw.mjs"), program);
  return spawnSync(process.execPath, [join(scratch, "openclaw.mjs"), ...args], { encoding: "utf8", env: {} });
}

test("a tarball has the binary of its platform, and the plugin with its version and digest", async () => {
  for (const platform of Object.keys(HEADERS).filter((each) => each !== HERE)) {
    const root = unpack(build("--platform", platform, binaryFor(platform)), `whole-${platform}`);
    const { os, cpu } = readJson(root, "package.json");
    assert.equal(`${os}-${cpu}`, platform);
    assert.equal(fs.statSync(join(root, "bin/sessionwarden")).mode & 0o777, 0o755);
    const own = await import(join(root, codeFolder(root), "own-code.js"));
    assert.deepEqual([own.VERSION, own.DIGEST, own.ROOT], [VERSION, DIGEST, root]);
  }
});

test("an entry that Node has kept over an update registers the new code", async (t) => {
  const root = unpack(build("--registry-main"), "updated");
  const { default: plugin } = await import(join(root, "index.js"));
  const services = [];
  const api = { registerCli() {}, registerGatewayMethod() {}, registerService: ({ id }) => services.push(id) };
  plugin.register(api);

  fs.rmSync(join(root, codeFolder(root)), { recursive: true });
  const warn = t.mock.method(console, "warn", () => {});
  plugin.register(api);
  assert.match(warn.mock.calls[0].arguments[0], /cannot load the updated plugin/);

  fs.mkdirSync(join(root, "code-new"));
  const code = 'export default { register: (api) => api.registerService({ id: "new" }) };';
  fs.writeFileSync(join(root, "code-new/index.js"), code);
  plugin.register(api);
  assert.deepEqual(services, ["sessionwarden-worker", "sessionwarden-worker", "new"]);
});

test("a binary of another machine or version is refused", () => {
  const other = Object.keys(HEADERS).find((each) => each !== HERE);
  const refusals = [
    [[binaryFor(other)], `give --platform ${other}`],
    [[BUILD], "is not a program"],
    [["/bin/echo"], `the plugin is version ${VERSION}`],
    [["--platform", "win32-x64", other], "no package for win32-x64"],
    [["missing"], "ENOENT"],
    [[], "usage:"],
  ];
  for (const [args, says] of refusals) {
    const { status, stdout, stderr } = build(...args);
    assert.deepEqual([status, stdout, stderr.includes(says)], [2, "", true], stderr);
  }
});

test("`openclaw warden` runs the binary of the platform's package, or says that it is missing", () => {
  const root = unpack(build("--registry-main"), "node_modules/sessionwarden");
  const wanted = Object.keys(HEADERS).map((platform) => [`sessionwarden-${platform}`, VERSION]);
  assert.deepEqual(Object.entries(readJson(root, "package.json").optionalDependencies), wanted);
  const without = openclaw(root, "warden");
  assert.deepEqual([without.status, without.stderr.includes(`came without sessionwarden-${HERE}`)], [1, true]);

  const other = Object.keys(HEADERS).find((each) => each !== HERE);
  const own = unpack(build("--registry", "--platform", other, binaryFor(other)), `node_modules/sessionwarden-${HERE}`);
  assert.equal(readJson(own, "package.json").name, `sessionwarden-${other}`);
  fs.writeFileSync(join(own, "bin/sessionwarden"), `#!/bin/sh\nprintf '%s|' "$@" "$SESSIONWARDEN_OPENCLAW"; exit 75`);
  const ran = openclaw(root, "--profile", "warden", "warden", "search", "--", "-a b", "warden");
  assert.deepEqual([ran.status, ran.stdout, ran.stderr], [75, `search|--|-a b|warden|${scratch}/openclaw.mjs|`, ""]);
});
