"""A `session.store` that is one database for all agents."""

import pytest

from harness.releases import V9

KEYS = {agent: f"agent:{agent}:explicit:a" for agent in ("main", "two")}


@pytest.mark.long
def test_a_shared_database(new_host):
    host = new_host(V9)
    agents = {"ownership": "explicit", "entries": {"main": {}, "two": {}}}
    store = {"store": "./data/all.sqlite"}
    host.home.configure({"agents": agents, "session": store})
    for agent, key in KEYS.items():
        host.worker.run("send", "--session-key", key, f"stored-for-{agent}")
    host.worker.run("--run-once")

    host.start()
    for agent, key in KEYS.items():
        host.rpc.turn(key, f"hello #t-{agent}")
        assert f"stored-for-{agent}" in host.model.asked(f"#t-{agent}")[0].text
        ours = {row["key"] for row in host.worker.json("sessions", "--agent", agent)["sessions"]}
        assert ours == set(host.rpc.sessions(agentId=agent)) == {key}
    host.gateway.stop()

    # From another working directory, only the gateway's registry tells where the path starts.
    host.home.configure({"session": {"store": "all.sqlite"}})
    assert host.worker.json("sessions", "--all-agents")["count"] == 2
