"""A person's copy of conversations that a real gateway wrote."""

import json
import re

import pytest

from harness.chats import dm
from harness.releases import V9
from harness.waiting import wait_for

ANN = 2561


@pytest.mark.parametrize("running", [V9], indirect=True)
def test_a_persons_copy_has_what_was_said_and_nothing_of_the_operators(host, tmp_path):
    typed = "# Hello <b>there</b>\n![x](y) #t-copy-first"
    first = host.chat(ANN, typed).text
    host.wait_until_idle(dm(ANN))
    aside = {"sessionKey": dm(ANN), "message": "#t-copy-aside", "idempotencyKey": "copy-aside"}
    host.rpc.call("chat.send", **aside)
    wait_for(lambda: host.model.asked("#t-copy-aside"), "the operator's turn")
    host.wait_until_idle(dm(ANN))
    host.rpc.call("chat.inject", sessionKey=dm(ANN), message="#t-copy-note")
    sent = {"to": f"telegram:{ANN}", "message": "It has shipped", "idempotencyKey": "copy-sent"}
    host.rpc.call("send", channel="telegram", **sent)
    host.worker.run("reset", dm(ANN))
    second = host.chat(ANN, "#t-copy-second").text
    host.wait_until_idle(dm(ANN))
    host.chat(ANN, "POISON")
    host.wait_until_idle(dm(ANN))

    person = ("--person", f"telegram:{ANN}")
    readable = host.worker.json("export", str(tmp_path / "read"), *person, "--format", "markdown")
    text = (tmp_path / "read/conversations.md").read_text()
    said = [line[4:] for line in text.splitlines() if line.startswith("    ")]
    expected = [*typed.splitlines(), first, "It has shipped", "#t-copy-second", second, "POISON"]
    assert said == expected, host.worker.run("transcript", "--json", dm(ANN)).stdout
    speakers = re.findall(r"^\*\*(\w+)\*\*, \d{4}-\d\d-\d\d \d\d:\d\d$", text, re.MULTILINE)
    assert speakers == ["You", "Assistant", "Assistant", "You", "Assistant", "You"]
    assert (readable["markdown"]["conversations"], readable["markdown"]["notTheirs"]) == (2, 1)

    host.worker.run("export", str(tmp_path / "whole"), *person)
    index = (tmp_path / "whole/agents/main/sessions/sessions.json").read_text()
    assert str(host.home.path) in json.dumps(host.home.entries("main")[dm(ANN)])
    assert str(host.home.path) not in index and "skills" not in index
    assert json.loads(index)[dm(ANN)]["lastTo"] == f"telegram:{ANN}"
