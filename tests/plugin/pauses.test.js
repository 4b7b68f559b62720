// Which turns a file of pauses refuses or stops. tests/gateway/live/test_pauses.py has the real gateway.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { enforcePauses } from "../../plugin/pause-hooks.js";
import { digest } from "../../plugin/pauses.js";

const KEY = "agent:main:telegram:direct:7";
const [NOW, DAY] = [1_800_000_000_000, 86_400_000];
const PAUSE = { id: "p", from: NOW, until: NOW + DAY, say: "Enough.", sessions: [digest("main", KEY)], spared: [], others: null };
const OWNERS = [
  { channel: "telegram", id: "1" },
  { channel: "slack", id: "u9" },
  { channel: null, id: "15550001" },
  { channel: "googlechat", id: "55" },
  { channel: "signal", id: "ab-12" },
  { channel: null, id: "+1 (555) 010-0002" },
  { channel: null, id: "<@!66>" },
];
const SILENCE = { handled: true };
const NOTICE = { handled: true, reply: { text: "Enough." } };

function newState(t) {
  const state = fs.mkdtempSync(join(tmpdir(), "pauses"));
  t.after(() => fs.rmSync(state, { recursive: true }));
  t.mock.timers.enable({ apis: ["Date"], now: NOW });
  fs.mkdirSync(join(state, "sessionwarden"));
  return state;
}

function writeText(state, text) {
  fs.writeFileSync(join(state, "draft"), text);
  fs.renameSync(join(state, "draft"), join(state, "sessionwarden/pauses.json"));
}

function write(state, ...pauses) {
  writeText(state, JSON.stringify({ version: 1, owners: OWNERS, pauses: pauses.map((changes) => ({ ...PAUSE, ...changes })) }));
}

/** One instance of the plugin, in a made-up gateway. */
function load(state, allowConversationAccess = true) {
  const gateway = { aborted: [], warnings: [], canAbort: true, spawners: {} };
  const api = {
    config: { plugins: { entries: { sessionwarden: { hooks: { allowConversationAccess } } } } },
    runtime: { state: { resolveStateDir: () => state } },
    logger: { warn: (line) => gateway.warnings.push(line) },
    on: (_, hook) => (gateway.hook = hook),
    agent: { events: { registerAgentEventSubscription: ({ handle }) => (gateway.handle = handle) } },
    registerGatewayMethod: (_, handler) => (gateway.describe = () => new Promise((ok) => handler({ respond: (_ok, it) => ok(it) }))),
  };
  enforcePauses(api, {
    clientMode: () => gateway.mode,
    spawner: (_, [, key]) => gateway.spawners[key],
    abort: ({ runId }) => gateway.canAbort && gateway.aborted.push(runId) > 0,
  });
  gateway.turn = ({ mode, ...changes } = {}) => {
    gateway.mode = mode;
    const usual = { agentId: "main", sessionKey: KEY, trigger: "user", channel: "telegram", senderId: "7" };
    return gateway.hook({}, { runId: randomUUID(), ...usual, ...changes });
  };
  gateway.toolCall = (runId) => ["start", "result"].forEach((phase) => gateway.handle({ runId, data: { phase } }));
  return gateway;
}

function loadWith(t, ...pauses) {
  const state = newState(t);
  write(state, ...pauses);
  return load(state);
}

test("without the setting there is no hook, and the worker is told why", async (t) => {
  const state = newState(t);
  const gateway = load(state, false);
  assert.deepEqual([gateway.hook, gateway.handle], [undefined, undefined]);
  assert.deepEqual(await gateway.describe(), { isAllowed: false, isActive: false });
  // This gateway has no SDK.
  assert.deepEqual(await load(state).describe(), { isAllowed: true, isActive: false });
});

test("with no pause a turn leaves no trace", (t) => {
  const state = newState(t);
  const gateway = load(state);
  assert.deepEqual([gateway.turn(), gateway.warnings, fs.readdirSync(join(state, "sessionwarden"))], [undefined, [], []]);
});

test("each person is told once for each pause, also across a restart", (t) => {
  const state = newState(t);
  write(state, {});
  assert.deepEqual(load(state).turn(), NOTICE);
  const gateway = load(state);
  assert.deepEqual([gateway.turn({ runId: "again" }), gateway.aborted], [SILENCE, ["again"]]);
  assert.deepEqual(gateway.turn({ senderId: "8" }), NOTICE);
  assert.equal(gateway.turn({ sessionKey: `${KEY}0` }), undefined);
  write(state, { id: "next" });
  assert.deepEqual(gateway.turn(), NOTICE);
  gateway.canAbort = false;
  assert.deepEqual(gateway.turn(), NOTICE);
});

test("heartbeats, cron and other sessions pass in silence, and stop no turn that waits behind them", (t) => {
  const gateway = loadWith(t, {});
  for (const trigger of ["heartbeat", "cron"]) assert.deepEqual(gateway.turn({ trigger, senderId: "1" }), SILENCE);
  for (const turn of [{ mode: "backend" }, { mode: "cli", senderId: undefined }]) {
    assert.deepEqual([gateway.turn(turn), gateway.turn(turn)], [NOTICE, SILENCE]);
  }
  assert.deepEqual(gateway.aborted, []);
});

test("the owner gets through, and so does whoever may be the owner", (t) => {
  const gateway = loadWith(t, {});
  const own = { channel: "webchat", senderId: undefined };
  const passing = [
    { senderId: "1" },
    { senderId: "telegram:1" },
    { channel: "slack", senderId: "user:U9" },
    { channel: "signal", senderId: "+15550001" },
    { channel: "whatsapp", senderId: "15550001:3@s.whatsapp.net" },
    { channel: "googlechat", senderId: "users/55" },
    { channel: "signal", senderId: "uuid:AB-12" },
    { channel: "whatsapp", senderId: "+15550100002" },
    { channel: "discord", senderId: "66" },
    { ...own, mode: "ui" },
    { ...own, mode: "webchat" },
    { ...own, mode: "cli", senderId: "cli" },
    { senderId: undefined },
  ];
  for (const turn of passing) assert.equal(gateway.turn(turn), undefined, JSON.stringify(turn));
  const refused = [
    { channel: "discord", senderId: "1" },
    { senderId: "11" },
    { senderId: "-1" },
    { channel: "googlechat", senderId: "users/56" },
    { senderId: "8", mode: "ui" },
    { ...own, mode: "cli" },
    { ...own, mode: "cli", channel: undefined },
    { ...own, mode: "backend" },
    { ...own, runId: "chatcmpl_1" },
    { senderId: undefined, runId: "sessionwarden-ab-1" },
  ];
  for (const turn of refused) assert.deepEqual(gateway.turn(turn), NOTICE, JSON.stringify(turn));
});

test("a pause holds from its start to its end, and the one that ends last speaks", (t) => {
  const gateway = loadWith(t, { until: NOW + 1, say: "Briefly." }, {});
  const at = (time) => (t.mock.timers.setTime(time), gateway.turn({ senderId: `at ${time}` }));
  assert.deepEqual([NOW - 1, NOW, NOW + DAY - 1, NOW + DAY].map(at), [undefined, NOTICE, NOTICE, undefined]);
});

test("a cron job's next run and a new session are covered, unless they are spared", (t) => {
  const kind = [
    ["rest", "*:thread:*", false],
    ["rest", "a.b+[?]:*", true],
  ];
  const spared = ["agent:main:a.b+[1]:lifted", "agent:main:cron:lifted"].map((key) => digest("main", key));
  const sessions = ["agent:main:cron:j", "agent:main:cron:lifted", "global"].map((key) => digest("main", key));
  const gateway = loadWith(t, { sessions, spared, others: [[["agent", "main", true]], kind] });
  const isRefused = (sessionKey, agentId = "main") => gateway.turn({ sessionKey, agentId, trigger: "cron" }) !== undefined;
  for (const rest of ["cron:j:run:1", "A.B+[1]:x:y"]) assert.ok(isRefused(`agent:main:${rest}`), rest);
  for (const rest of ["cron:j2:run:1", "cron:lifted:run:1", "a.b+[1]:lifted", "a.b+[1]:thread:2", "axb+[1]:x", "a.b+[12]:x"]) {
    assert.ok(!isRefused(`agent:main:${rest}`), rest);
  }
  assert.deepEqual([isRefused("global"), isRefused("global", "other"), isRefused("agent:b:a.b+[1]:x", "b")], [true, false, false]);
});

test("a lift holds for the sub-agents that its session spawns afterwards", (t) => {
  const [state, lifted] = [newState(t), [digest("main", KEY)]];
  const pause = { ...PAUSE, sessions: [], spared: lifted, others: [] };
  writeText(state, JSON.stringify({ version: 1, owners: OWNERS, pauses: [pause], lifts: { p: { sessions: lifted } } }));
  const gateway = load(state);
  const [child, grandchild, anothers, circle] = ["child", "grandchild", "anothers", "circle"].map((name) => `agent:b:subagent:${name}`);
  gateway.spawners = { [child]: KEY, [grandchild]: child, [anothers]: `${KEY}0`, [circle]: circle };
  const isRefused = (sessionKey) => gateway.turn({ sessionKey, agentId: "b", mode: "backend" }) !== undefined;
  assert.deepEqual([child, grandchild, anothers, circle].map(isRefused), [false, false, true, true]);
});

test("a file that cannot be used ends every pause, with one warning", (t) => {
  const state = newState(t);
  const whole = { version: 1, owners: OWNERS, pauses: [PAUSE] };
  const damaged = [{ until: "../x" }, { until: null }, { say: null }, { sessions: 1 }, { others: [[["key", 1, true]]] }];
  const files = [null, { ...whole, version: 2 }, { ...whole, pauses: {} }];
  files.push(...damaged.map((changes) => ({ ...whole, pauses: [{ ...PAUSE, ...changes }] })));
  for (const text of ["", '{"version":1,"pau', ...files.map((file) => JSON.stringify(file))]) {
    const gateway = load(state);
    write(state, {});
    assert.deepEqual(gateway.turn({ trigger: "cron" }), SILENCE);
    writeText(state, text);
    assert.deepEqual([gateway.turn(), gateway.turn(), gateway.warnings.length], [undefined, undefined, 1], text);
  }
  const gateway = load(state);
  write(state, {});
  assert.deepEqual(gateway.turn(), NOTICE);
  fs.rmSync(join(state, "sessionwarden/pauses.json"));
  assert.equal(gateway.turn(), undefined);
});

test("a turn that is under way is stopped at its next tool call, and the owner's at the 100th", (t) => {
  const state = newState(t);
  const [forTurns, forEvents] = [load(state), load(state)];
  const others = { runId: "elsewhere", sessionKey: "agent:main:main" };
  for (const turn of [{ runId: "person" }, { runId: "owner", senderId: "1" }, others]) forTurns.turn(turn);
  const toolCalls = (count) => {
    for (let call = 0; call < count; call++) ["person", "owner", "elsewhere", "unknown"].forEach(forEvents.toolCall);
    return forEvents.aborted;
  };
  assert.deepEqual(toolCalls(30), []);
  write(state, {});
  assert.deepEqual(toolCalls(1), ["person"]);
  assert.deepEqual(toolCalls(98), ["person"]);
  assert.deepEqual(toolCalls(1), ["person", "owner"]);
});

test("the worker can tell for a week which spooled messages were refused or stopped", async (t) => {
  const state = newState(t);
  const gateway = load(state);
  const period = join(state, "sessionwarden/refusals", String(PAUSE.until));
  gateway.turn({ runId: "sessionwarden-ab-1" });
  write(state, {});
  gateway.toolCall("sessionwarden-ab-1");
  gateway.turn({ runId: "sessionwarden-cd-2" });
  const refuseOnDay = (day) => {
    t.mock.timers.setTime(NOW + day * DAY);
    write(state, { until: Date.now() + 1 });
    gateway.turn();
  };
  refuseOnDay(7);
  assert.deepEqual(fs.readdirSync(period).filter((name) => name.includes("-")), ["sessionwarden-ab-1", "sessionwarden-cd-2"]);
  refuseOnDay(9);
  for (let looks = 0; looks < 500 && fs.existsSync(period); looks++) await sleep(10);
  assert.equal(fs.readdirSync(join(period, "..")).length, 2);
});
