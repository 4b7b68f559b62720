// The method that sends the worker's alerts. tests/gateway/test_alerts.py has it inside real gateways.
import assert from "node:assert/strict";
import { test } from "node:test";
import { InvalidParams } from "../../plugin/params.js";
import { sendMethod, sendPlain } from "../../plugin/send.js";

const api = { runtime: { config: { current: () => ({}) } } };
const message = { id: "a", channel: "telegram", to: "telegram:42", text: "hello" };

test("an id is sent once, but tried again after a failure", async () => {
  const results = [false, true, true];
  const send = sendMethod(api, async () => ({ sent: results.shift() }));
  assert.deepEqual(await send(message), { sent: false });
  assert.deepEqual(await Promise.all([send(message), send(message)]), [{ sent: true }, { sent: true }]);
  await send(message);
  assert.equal(results.length, 1);
  await send({ ...message, id: "b" });
  assert.equal(results.length, 0);
});

test("a message needs each of its fields", async () => {
  const send = sendMethod(api, assert.fail);
  const bad = [undefined, { ...message, to: " " }, { ...message, text: 1 }, { ...message, more: "x" }];
  await Promise.all(bad.map((params) => assert.rejects(send(params), InvalidParams)));
});

test("a gateway without the SDK's call is named as the cause", async () => {
  const error = "the gateway's plugin SDK lacks sendDurableMessageBatch";
  assert.deepEqual(await sendPlain({}, "telegram", "telegram:42", "hello"), { sent: false, error });
});
