// Which quotes reach the model after an erasure. tests/gateway/live/test_erase.py has the real adapter.
import assert from "node:assert/strict";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { keepErasedTextOut } from "../../plugin/erased.js";

/** The plugin's hooks by name, in a list like the gateway's. */
function addHooks(t, lastErasure) {
  const state = mkdtempSync(join(tmpdir(), "erased"));
  t.after(() => rmSync(state, { recursive: true }));
  mkdirSync(join(state, "sessionwarden"));
  if (lastErasure !== undefined) writeFileSync(join(state, "sessionwarden/last-erasure"), lastErasure);
  const typedHooks = [];
  const runtime = { state: { resolveStateDir: () => state } };
  const on = (hookName, run, options) => typedHooks.push({ pluginId: "sessionwarden", hookName, run, ...options });
  keepErasedTextOut({ config: { channels: { telegram: {} } }, runtime, on }, () => typedHooks);
  return Object.fromEntries(typedHooks.map((hook) => [hook.hookName, hook]));
}

/** The times of the messages that are still quoted, in the window and in the history. */
async function quoted(t, lastErasure, changes) {
  const hooks = addHooks(t, lastErasure);
  const window = { type: "chat_window", payload: { messages: [{ timestamp_ms: 1000 }, { timestamp_ms: 3000 }] } };
  const history = [{ timestamp: 1000 }, { timestamp: 3000 }];
  const ctx = { Provider: "telegram", ChannelStructuredContext: [{ type: "poll" }, window], InboundHistory: history, ...changes };
  assert.equal(await hooks.reply_dispatch.run({ ctx }), undefined);
  const [other, left] = ctx.ChannelStructuredContext;
  assert.deepEqual(other, { type: "poll" });
  const times = ctx.InboundHistory.map((message) => message.timestamp);
  assert.deepEqual(left?.payload.messages.map((message) => message.timestamp_ms) ?? [], times);
  return times;
}

test("a new session is quoted nothing from before the last erasure", async (t) => {
  assert.deepEqual(await quoted(t, "2000"), [3000]);
  assert.deepEqual(await quoted(t, "not a time"), []);
});

test("the quotes stay without an erasure, in a session that has a start, and on other channels", async (t) => {
  assert.deepEqual(await quoted(t, undefined), [1000, 3000]);
  assert.deepEqual(await quoted(t, "2000", { SessionTranscriptContext: { minTimestampMs: 500 } }), [1000, 3000]);
  assert.deepEqual(await quoted(t, "2000", { Provider: "slack" }), [1000, 3000]);
});

test("a gateway without Telegram gets no hook", () => {
  keepErasedTextOut({ config: { channels: { slack: {} } }, on: () => assert.fail("a hook was added") });
});

test("ordinary turns have the hook only while a Telegram message is on its way after an erasure", async (t) => {
  t.mock.timers.enable({ apis: ["setTimeout"] });
  const receive = (hooks, channelId, messageId) => hooks.message_received.run({}, { channelId, sessionKey: "k", messageId });
  const takesOrdinaryTurns = (hooks) => hooks.reply_dispatch.eligibleDispatchKinds.includes("agent");

  const neverErased = addHooks(t, undefined);
  receive(neverErased, "telegram", "1");
  assert.equal(takesOrdinaryTurns(neverErased), false);

  const hooks = addHooks(t, "2000");
  const dispatch = (MessageSid) => hooks.reply_dispatch.run({ ctx: { Provider: "telegram", SessionKey: "k", MessageSid } });
  receive(hooks, "slack", "1");
  assert.equal(takesOrdinaryTurns(hooks), false);
  receive(hooks, "telegram", "1");
  receive(hooks, "telegram", "2");
  await dispatch("1");
  await dispatch("1");
  assert.equal(takesOrdinaryTurns(hooks), true);
  await dispatch("2");
  assert.equal(takesOrdinaryTurns(hooks), false);

  receive(hooks, "telegram", "never dispatched");
  t.mock.timers.tick(60_000);
  assert.deepEqual(hooks.reply_dispatch.eligibleDispatchKinds, ["acp"]);
});
