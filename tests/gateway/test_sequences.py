"""A few of the seeded sequences. `sequences/` says how to play hundreds, and with a real gateway."""

import pytest

from sequences.cast import DAY, PEOPLE, home_key
from sequences.model import session
from sequences.player import Player
from sequences.steps import Clock, Command, Copy, Message, Send, Setup, generate
from sequences.trial import play, shrink

HELLO = Send((Message("zq1qz", PEOPLE[0], "dm"),), deliver=True)


@pytest.mark.parametrize("seed", range(1, 4))
def test_commands_in_random_order_lose_nothing(seed):
    trial = play(*generate(seed, length=25))
    assert not trial.fault_kind, shrink(trial, None, seconds=30)


def test_a_rule_erases_only_after_its_grace():
    steps = [HELLO, Clock(45 * DAY), Command("run"), Command("restore"), Clock(45 * DAY)]
    trial = play(Setup(rule="erase"), [*steps, Command("run")])
    assert not trial.fault_kind, trial
    assert f"restore {home_key(PEOPLE[0])}  -> 0 " in trial.log


def test_a_text_rule_and_an_erasure_by_id_reach_what_a_reset_has_carried():
    again = Send((Message("zq2qz", PEOPLE[0], "dm"),), deliver=True)
    start = [HELLO, Command("reset", carry=3), again]
    for setup, end in (Setup(), Command("conversation")), (Setup(text_rule=True), Clock(45 * DAY)):
        trial = play(setup, [*start, end])
        assert not trial.fault_kind, trial
        assert trial.tally["erased markers"] == (2 if setup.text_rule else 1), trial


def test_a_loss_is_found_and_shrunk(monkeypatch):
    def erase_behind_the_models_back(player, step):
        if session(home_key(PEOPLE[0])) in player.model.places.get("zq1qz", ()):
            player.stage.run("erase", home_key(PEOPLE[0]), "--yes")
        player.check(player.model.starts())

    monkeypatch.setattr(Player, "copy", erase_behind_the_models_back)
    failed = play(Setup(carry=3), [Clock(DAY), HELLO, Command("reset"), Copy(PEOPLE[0])])
    shrunk = shrink(failed, None, seconds=30)
    assert (shrunk.fault_kind, shrunk.setup) == ("lost", Setup())
    assert shrunk.steps == [HELLO, Copy(PEOPLE[0])]
