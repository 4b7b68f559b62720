"""Admission and routing against the real Telegram adapter, on generated configs."""

import itertools
import json
import os
import random
import shutil
import subprocess
from pathlib import Path

from harness import releases
from harness.home import Home
from harness.worker import Worker

CONFIGS = int(os.environ.get("ADMISSION_CONFIGS", "60"))
SENDERS = [1, "2", "tg:3", "telegram:1", "*", "*", "@ada", "accessGroup:staff"]
DM_POLICIES = ["pairing", "allowlist", "open", "open", "disabled"]
GROUP_POLICIES = ["allowlist", "open", "open", "open", "disabled"]
DM_SCOPES = ["main", "per-peer", "per-channel-peer", "per-account-channel-peer"]
ACCOUNTS = ["default", "work", "a-b", "a_b", "Shop"]
PAIRED = ["3"]


class Generator(random.Random):
    def some(self, chance, **makers):
        return {key: make() for key, make in makers.items() if self.random() < chance}

    def entries(self, ids, make):
        return {key: make() for key in self.sample(ids, self.randint(0, len(ids)))}

    def senders(self):
        return self.sample(SENDERS, self.choice([0, 1, 1, 2, 3]))

    def switches(self, **more):
        return self.some(0.25, enabled=lambda: self.random() < 0.7, allowFrom=self.senders, **more)

    def topics(self):
        def topic():
            agent = self.some(0.5, agentId=lambda: self.choice(["coder", "Ops", "main", ""]))
            return self.switches(groupPolicy=lambda: self.choice(GROUP_POLICIES)) | agent

        return self.entries(["3", "*"], topic)

    def group(self):
        own = self.switches(groupPolicy=lambda: self.choice(GROUP_POLICIES))
        return own | self.some(0.5, topics=self.topics)

    def direct(self):
        own = self.switches(dmPolicy=lambda: self.choice(DM_POLICIES), requireTopic=lambda: True)
        return own | self.some(0.5, topics=self.topics)

    def access(self, chance):
        access = self.some(
            chance,
            dmPolicy=lambda: self.choice(DM_POLICIES),
            allowFrom=self.senders,
            groupPolicy=lambda: self.choice(GROUP_POLICIES),
            groupAllowFrom=self.senders,
            groups=lambda: self.entries(["-5", "*"], self.group),
            direct=lambda: self.entries(["1", "*"], self.direct),
        )
        # The gateway refuses these policies without such a list.
        if needed := {"open": "*", "allowlist": "2"}.get(access.get("dmPolicy")):
            access["allowFrom"] = [*access.get("allowFrom", []), needed]
        return access | self.some(0.04, enabled=lambda: False)

    def binding(self, accounts):
        peers = [("group", "-5"), ("group", "-5:topic:3"), ("group", "*"), ("direct", "1")]
        match = self.some(0.7, accountId=lambda: self.choice([*accounts, "*"]))
        if self.random() < 0.5:
            match["peer"] = dict(zip(("kind", "id"), self.choice(peers), strict=True))
        scope = self.some(0.3, session=lambda: {"dmScope": self.choice(DM_SCOPES)})
        agent = self.choice(["main", "coder", "ops"])
        return {"agentId": agent, "match": {"channel": "telegram"} | match} | scope

    def case(self):
        telegram, accounts = self.access(0.6), self.sample(ACCOUNTS, self.choice([0, 1, 1, 2, 3]))
        if accounts:
            token = {"botToken": "2:made-up"}
            telegram["accounts"] = {name: self.access(0.3) | token for name in accounts}
            telegram |= self.some(0.3, defaultAccount=lambda: self.choice(accounts))
        if not accounts or self.random() < 0.3:
            telegram["botToken"] = "1:made-up"
            accounts.append("default")
        accounts = sorted({name.lower() for name in accounts})
        agents = {"entries": {"main": {"default": True}, "coder": {}, "ops": {}}}
        if self.random() < 0.3:
            agents["entries"]["main"] = {}
            agents |= {"ownership": "explicit", "defaults": {"systemAgent": {"agentId": "main"}}}
        defaults = self.some(0.2, defaults=lambda: {"groupPolicy": self.choice(GROUP_POLICIES)})
        config = {
            "agents": agents,
            "session": {"dmScope": self.choice(DM_SCOPES), "identityLinks": {"b": ["telegram:2"]}},
            "accessGroups": {"staff": {"type": "message.senders", "members": {"telegram": ["4"]}}},
            "bindings": [self.binding(accounts) for _ in range(self.choice([0, 0, 1, 2, 3]))],
            "channels": {"telegram": telegram} | defaults,
        }
        places = itertools.product(accounts, [None, -5, -6], [1, 2, 3, 4], [None, 3, 4])
        messages = [
            {"account": account, "chat": group or sender, "sender": sender, "topic": topic}
            for account, group, sender, topic in places
        ]
        return {"config": config, "paired": PAIRED, "messages": messages}


def adapters_answers(cases, folder):
    (folder / "cases.json").write_text(json.dumps(cases))
    script = Path(__file__).with_name("adapters") / "telegram.mjs"
    dist = releases.entry_point(releases.V9).with_name("dist")
    subprocess.run(
        [releases.node(), script, dist, folder / "cases.json", folder / "answers.json"],
        env=releases.environment(releases.V9, folder),
        check=True,
        timeout=600,
    )
    return json.loads((folder / "answers.json").read_text())


def spooled(number, message):
    """A topic is spelled both ways that the spool takes."""
    chat, topic = message["chat"], message["topic"]
    peer = {"kind": "group" if chat < 0 else "direct", "id": chat}
    if topic and number % 2:
        peer["id"], topic = f"{chat}:topic:{topic}", None
    where = {"channel": "telegram", "accountId": message["account"], "peer": peer}
    return where | {"threadId": topic, "sender": {"id": message["sender"]}, "text": "hi"}


def workers_answers(case, folder):
    home = Home(folder)
    home.configure(case["config"])
    (home.state / "credentials").mkdir()
    for account in {message["account"] for message in case["messages"]}:
        pairings = home.state / f"credentials/telegram-{account}-allowFrom.json"
        pairings.write_text(json.dumps({"allowFrom": case["paired"]}))
    worker = Worker(home)
    worker.configure({"rules": "2026.9"})
    worker.spool(*itertools.starmap(spooled, enumerate(case["messages"])))
    report = worker.json("--run-once", "--job", "spool-ingest", "--dry-run", code=None)
    keys = [None] * len(case["messages"])
    for step in report["jobs"][0]["planned"]:
        if step["action"] == "deliver":
            keys[int(step["reason"].rsplit(":", 1)[1]) - 1] = step["key"]
    shutil.rmtree(folder)
    return keys


def test_the_spool_admits_and_routes_as_the_telegram_adapter_does(tmp_path):
    cases = [Generator(seed).case() for seed in range(CONFIGS)]
    differences, answers = [], []
    for seed, theirs in enumerate(adapters_answers(cases, tmp_path)):
        if theirs is not None:
            case = cases[seed]
            ours = workers_answers(case, tmp_path / str(seed))
            compared = zip(case["messages"], theirs, ours, strict=True)
            wrong = [row for row in compared if row[1] != row[2]]
            differences += [(seed, case["config"], len(wrong), wrong[0])] if wrong else []
            answers += theirs
    print(f"{len(answers)} messages, {len(answers) - answers.count(None)} admitted")
    assert not differences, "\n".join(map(json.dumps, differences[:5]))
    assert len(answers) > 30 * CONFIGS
    assert 0.1 < answers.count(None) / len(answers) < 0.9
