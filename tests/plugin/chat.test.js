// When the plugin registers the chat commands. tests/gateway/test_chat.py has real gateways.
import assert from "node:assert/strict";
import fs from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { registerChat } from "../../plugin/chat.js";

test("the commands are turned on by the file that the worker reads", (t) => {
  const state = fs.mkdtempSync(join(tmpdir(), "sessionwarden-"));
  t.after(() => fs.rmSync(state, { recursive: true }));
  const write = (name, text) => {
    fs.mkdirSync(dirname(join(state, name)), { recursive: true });
    fs.writeFileSync(join(state, name), text);
  };
  // The plugin borrows the gateway's parser.
  write("openclaw.mjs", "");
  write("node_modules/json5/index.js", "exports.parse = JSON.parse;");
  process.argv[1] = join(state, "openclaw.mjs");
  const registered = () => {
    const names = [];
    const runtime = { state: { resolveStateDir: () => state } };
    registerChat({ runtime, registerCommand: ({ name }) => names.push(name), registerGatewayMethod() {} });
    return names;
  };

  assert.deepEqual(registered(), []);
  write("sessionwarden/config.json", '{"chat": {"commands": true}}');
  assert.deepEqual(registered(), ["warden", "resume"]);
  write("sessionwarden/config.json5", "{}");
  assert.deepEqual(registered(), []);
});
