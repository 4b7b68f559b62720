// A turn under its sender's id, on a made-up inbound path. tests/gateway/live/test_replies.py has the real ones.
import assert from "node:assert/strict";
import { AsyncLocalStorage } from "node:async_hooks";
import { test } from "node:test";
import { InvalidParams } from "../../plugin/params.js";
import { parseTurn, Turns } from "../../plugin/turns.js";

function turn(changes) {
  const sender = { id: "5", name: null, username: null, e164: null };
  const chat = { channel: "c", accountId: "a", kind: "direct", from: "c:5", to: "5", threadId: null, space: null, label: null };
  const limits = { toolPolicy: null, systemPrompt: null, skills: null };
  const session = { agentId: "main", key: "agent:main:x" };
  return parseTurn({ ...session, runId: "r", message: "hi", sender, chat, deliver: true, ...limits, ...changes });
}

function runtime(dispatch) {
  return { config: { current: () => ({}) }, channel: { reply: { finalizeInboundContext: (c) => c }, inbound: { dispatch } } };
}

test("a run id is taken once, and its end is remembered", async () => {
  const [turns, senders] = [new Turns(), []];
  const gateway = runtime(async ({ ctxPayload, replyOptions }) => {
    senders.push(ctxPayload.SenderId);
    replyOptions.onAgentRunTerminalOutcome("completed");
  });
  assert.deepEqual(await turns.wait({ runId: "r", timeoutMs: 0 }), { status: "unknown" });
  await Promise.all([turns.start(gateway, turn()), turns.start(gateway, turn())]);
  assert.deepEqual([senders, await turns.wait({ runId: "r", timeoutMs: 0 })], [["5"], { status: "ok" }]);
});

test("a turn leaves the context of the call, as releases before 2026.9.5 keep it", async () => {
  const scopes = (globalThis[Symbol.for("openclaw.pluginRuntimeGatewayRequestScope")] = new AsyncLocalStorage());
  const seen = [];
  const gateway = runtime(async () => seen.push(scopes.getStore()));
  await scopes.run({ client: "admin" }, () => new Turns().start(gateway, turn()));
  assert.deepEqual(seen, [undefined]);
});

test("a reply that cannot be sent fails the run", async () => {
  const gateway = runtime(async ({ delivery, replyOptions }) => {
    replyOptions.onAgentRunTerminalOutcome("completed");
    delivery.onError(new Error("blocked"));
  });
  assert.deepEqual(await new Turns().start(gateway, turn()), { status: "error", error: "blocked" });
});

test("a message that the gateway has queued is in flight until the queue is empty", async () => {
  const queues = new Map([["agent:main:x", { items: ["hi"], inFlight: new Set(), droppedCount: 0 }]]);
  globalThis[Symbol.for("openclaw.followupQueues")] = queues;
  const turns = new Turns();
  const ended = turns.start(runtime(async () => {}), turn());
  assert.deepEqual(await turns.wait({ runId: "r", timeoutMs: 1 }), { status: "in_flight" });
  queues.clear();
  assert.deepEqual(await ended, { status: "unknown" });
});

test("bad parameters start nothing", () => {
  const bad = [{ key: "agent:other:x" }, { message: "" }, { sender: { id: 5 } }, { chat: null }, { deliver: 1 }, { extra: 1 }];
  for (const changes of [...bad, { skills: "all" }, { systemPrompt: 1 }]) assert.throws(() => turn(changes), InvalidParams);
});
