// The plugin outside a gateway. tests/gateway/test_plugin.py has it inside real ones.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import plugin from "../../plugin/index.js";
import { DIGEST } from "../../plugin/own-code.js";

const expect = { sessionId: "s", updatedAt: 1.5, lastInteractionAt: null, lifecycleRevision: null };
const target = { agentId: "main", key: "agent:main:x", expect };
const valid = {
  selfTest: { agentId: "main" },
  resetIfIdle: { ...target, reason: "new" },
  archiveIfIdle: { ...target, archiveReason: "manual" },
  restoreIfIdle: { ...target, entry: { sessionId: "t", updatedAt: 2 }, expiresAt: 3 },
  unarchiveIfIdle: { ...target, held: false },
  setHeld: { agentId: "main", key: target.key, held: true },
  routeIfIdle: { ...target, delivery: { route: {} } },
  "sdk.resetIfIdle": { ...target, reason: "new", fields: { status: null } },
  "sdk.archiveIfIdle": { ...target, archiveReason: "manual" },
  "sdk.unarchiveIfIdle": { ...target, held: false },
  "sdk.setHeld": { agentId: "main", key: target.key, held: true },
  "sdk.cutIfIdle": { ...target, eventIds: ["mark"], fields: {} },
};

function load(runtime) {
  const handlers = new Map();
  plugin.register({ runtime, registerGatewayMethod: (name, handler) => handlers.set(name, handler) });
  return (name, params) =>
    new Promise((resolve) => {
      const respond = (ok, payload, error) => resolve(ok ? payload : error);
      handlers.get(`sessionwarden.${name}`)({ params, respond });
    });
}

function fail() {
  throw new Error("made-up fault");
}

test("register never throws", (t) => {
  const warn = t.mock.method(console, "warn", () => {});
  const apis = [undefined, {}, { registerGatewayMethod: fail }, new Proxy({}, { get: fail })];
  for (const api of apis) plugin.register(api);
  assert.equal(warn.mock.callCount(), apis.length);
});

test("register adds its admin methods and leaves the runtime alone", () => {
  const added = [];
  plugin.register({
    get runtime() {
      return fail();
    },
    registerGatewayMethod: (name, _, options) => added.push([name, options.scope]),
  });
  const others = ["startTurn", "waitForTurn", "describeBuild", "sdk.selfTest", "sdk.upload", "sdk.replayIfIdle", "sdk.send"];
  others.push("describePauses");
  const expected = [...Object.keys(valid), ...others].map((name) => [`sessionwarden.${name}`, "operator.admin"]);
  assert.deepEqual(added.toSorted(), expected.toSorted());
});

test("a gateway without the SDK's functions fails the self-test, and nothing is changed", async () => {
  const call = load({});
  const { version } = JSON.parse(readFileSync(new URL("../../plugin/package.json", import.meta.url)));
  const failed = ["The gateway's plugin SDK lacks the session functions."];
  assert.deepEqual(await call("selfTest", valid.selfTest), { version, digest: DIGEST, ok: false, failed });
  for (const name of Object.keys(valid).filter((each) => each !== "selfTest")) {
    for (const key of [target.key, "global"]) {
      assert.deepEqual(await call(name, { ...valid[name], key }), { done: false, reason: "unsupported" });
    }
  }
});

test("an unexpected exception is UNAVAILABLE", async () => {
  const call = load(new Proxy({}, { get: fail }));
  for (const [name, params] of Object.entries(valid)) {
    assert.deepEqual(await call(name, params), { code: "UNAVAILABLE", message: "made-up fault" });
  }
});

test("bad parameters are INVALID_REQUEST, and the message names the field", async () => {
  const call = load({});
  const bad = {
    agentId: [null, 1, "", "Main", "../x", "a".repeat(65)],
    key: [null, 1, "", "main", "unknown", "agent:main:", "agent:other:x", "agent:main:x "],
    reason: [null, "manual"],
    archiveReason: [null, "new"],
    delivery: [null, "telegram", {}],
    held: [null, 1, "true"],
    entry: [null, "text", {}, { sessionId: "t" }],
    expiresAt: [null, "3"],
    eventIds: [null, "mark", [1]],
    fields: [null, "text", { sessionId: "t" }, { lifecycleRevision: "r" }],
    expect: [
      null,
      [],
      {},
      { ...expect, extra: 1 },
      { ...expect, sessionId: 1 },
      { ...expect, updatedAt: "1" },
      { ...expect, lastInteractionAt: false },
      { ...expect, lifecycleRevision: {} },
    ],
  };
  for (const [name, params] of Object.entries(valid)) {
    const cases = [undefined, null, [], "text", { ...params, extra: 1 }].map((given) => ["params", given]);
    for (const field of Object.keys(params)) {
      const { [field]: _, ...without } = params;
      const mayBeNull = name === "restoreIfIdle" && field === "expect";
      const values = bad[field].filter((value) => value !== null || !mayBeNull);
      cases.push([field, without], ...values.map((value) => [field, { ...params, [field]: value }]));
    }
    for (const [field, given] of cases) {
      const error = await call(name, given);
      assert.equal(error.code, "INVALID_REQUEST", JSON.stringify([name, given]));
      assert.ok(error.message.includes(field), error.message);
    }
  }
});

test("a reset's note must be a custom message", async () => {
  const reset = (note) => load({})("resetIfIdle", { ...valid.resetIfIdle, note });
  assert.deepEqual(await reset({ role: "custom" }), { done: false, reason: "unsupported" });
  for (const note of [null, "text", { role: "user" }]) assert.match((await reset(note)).message, /^note/);
});

test("a replay needs its upload, which is used once and whose text no error quotes", async () => {
  const call = load({});
  const replay = () => call("sdk.replayIfIdle", { ...target, upload: "u", fields: {} });
  assert.match((await replay()).message, /^upload/);
  assert.doesNotMatch((await call("sdk.upload", { id: "u", events: ["{secret"] })).message, /secret/);
  await call("sdk.upload", { id: "u", events: ["{}"] });
  assert.deepEqual(await call("sdk.upload", { id: "u", events: ["{}", "{}"] }), { events: 3 });
  assert.deepEqual(await replay(), { done: false, reason: "unsupported" });
});
