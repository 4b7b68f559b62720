"""A `session.store` that is one database for all agents."""

from harness.releases import V9

KEYS = {agent: f"agent:{agent}:explicit:a" for agent in ("main", "two")}


def test_a_shared_database(new_site):
    site = new_site(V9)
    agents = {"ownership": "explicit", "entries": {"main": {}, "two": {}}}
    store = {"store": "./data/all.sqlite"}
    site.home.configure({"agents": agents, "session": store})
    for agent, key in KEYS.items():
        site.worker.run("send", "--session-key", key, f"stored-for-{agent}")
    site.worker.run("--run-once")

    site.start()
    for agent, key in KEYS.items():
        site.rpc.turn(key, f"hello #t-{agent}")
        assert f"stored-for-{agent}" in site.model.asked(f"#t-{agent}")[0].text
        ours = {row["key"] for row in site.worker.json("sessions", "--agent", agent)["sessions"]}
        assert ours == set(site.rpc.sessions(agentId=agent)) == {key}
    site.gateway.stop()

    # From another working directory, only the gateway's registry tells where the path starts.
    site.home.configure({"session": {"store": "all.sqlite"}})
    assert site.worker.json("sessions", "--all-agents")["count"] == 2
