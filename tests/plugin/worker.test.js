// The supervisor, with a shell script for the worker and a clock that the test moves.
import assert from "node:assert/strict";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { Supervisor } from "../../plugin/worker.js";

async function until(isSo) {
  while (!isSo()) await new Promise(setImmediate);
}

/** With no script, the binary is missing. */
function supervise(t, script, logger) {
  t.mock.timers.enable({ apis: ["setTimeout"] });
  const stateDir = mkdtempSync(join(tmpdir(), "sessionwarden-"));
  const [binary, log, health] = [join(stateDir, "worker"), [], []];
  if (script) writeFileSync(binary, `#!/bin/sh\nexec >&2\n${script}`, { mode: 0o700 });
  const levels = ["error", "warn", "info"].map((level) => [level, (line) => log.push(`${level} ${line}`)]);
  const supervisor = new Supervisor(binary, {
    stateDir,
    logger: logger ?? Object.fromEntries(levels),
    serviceHealth: { reportFailure: (error) => health.push(error.message), clearFailure: () => health.push("well") },
  });
  t.after(() => supervisor.stop().then(() => rmSync(stateDir, { recursive: true })));
  supervisor.start();
  return { supervisor, log, health, stateDir };
}

const options = { timeout: 30_000 };

test("a worker that fails is started again after ever longer pauses, and the gateway hears why", options, async (t) => {
  const { health } = supervise(t, `echo '{"level":"ERROR","message":"bad config"}'; exit 2`);
  for (const [failures, seconds] of [1, 2, 4, 8, 16, 32, 60, 60].entries()) {
    if (failures > 0) t.mock.timers.runAll();
    await until(() => health.length > failures);
    assert.equal(health[failures], `the worker starts again in ${seconds} s; it ended with 2: bad config`);
  }
});

test("its lines keep their level and fields, and it is told nothing of the gateway's service", options, async (t) => {
  process.env.NOTIFY_SOCKET = "made-up";
  t.after(() => delete process.env.NOTIFY_SOCKET);
  const script = `echo '{"timestamp":"t","level":"WARN","message":"slow","job":"retention"}'
    echo "$* [$NOTIFY_SOCKET] $SESSIONWARDEN_COMMAND $SESSIONWARDEN_NODE"; read line`;
  const { log, health, stateDir } = supervise(t, script);
  await until(() => log.length === 2);
  const args = `--child-of-gateway --state-dir ${stateDir} --log-format json`;
  assert.deepEqual(log, [
    'warn sessionwarden: slow {"job":"retention"}',
    `error sessionwarden: ${args} [] openclaw warden ${process.execPath}`,
  ]);
  t.mock.timers.tick(5000);
  assert.deepEqual(health, ["well"]);
});

test("one that has given way is started again, and has not failed", options, async (t) => {
  const { log, health } = supervise(t, `echo '{"level":"INFO","message":"giving way"}'`);
  await until(() => (t.mock.timers.tick(1), log.length >= 3));
  assert.deepEqual(health.filter((report) => report !== "well"), []);
});

test("stop kills a worker that does not end, and none follows", options, async (t) => {
  const { supervisor, log, health } = supervise(t, "trap '' TERM; echo $$; read line");
  await until(() => log.length === 1);
  const stopped = supervisor.stop();
  t.mock.timers.tick(3000);
  await stopped;
  assert.throws(() => process.kill(Number(log[0].split(" ").at(-1)), 0), { code: "ESRCH" });
  t.mock.timers.runAll();
  assert.deepEqual([log.length, health], [1, []]);
});

test("a binary that cannot be run, and a logger that throws, end nothing", options, async (t) => {
  const { health } = supervise(t, undefined, { error: () => assert.fail("revoked") });
  await until(() => health.length === 1);
  assert.match(health[0], /starts again in 1 s.*ENOENT/);
});
