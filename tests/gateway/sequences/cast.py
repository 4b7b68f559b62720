"""The people and sessions of every sequence, and the markers in their messages."""

import json
import re

PEOPLE = [7700001, 7700002, 7700003, 7700004]
OF_SECOND_AGENT = PEOPLE[3]
GROUP = -100500
ROOM = f"agent:main:telegram:group:{GROUP}"
HOOK = "agent:main:hook:h1"
HOUR = 3_600_000
DAY = 24 * HOUR
RULE_AGE_DAYS = 40
GRACE = DAY
"""The default of `retention.eraseGrace`."""
ORPHAN_AFTER = 8 * DAY
"""A session that was used within a week is no orphan."""
MARK = re.compile(r"zq\d+qz")


def mark(number: int) -> str:
    return f"zq{number}qz"


def marks_in(value: object) -> set[str]:
    return set(MARK.findall(value if isinstance(value, str) else json.dumps(value)))


def home_key(person: int) -> str:
    """Where routing puts their DMs."""
    return f"agent:{'ops' if person == OF_SECOND_AGENT else 'main'}:telegram:direct:{person}"


def keys_of(person: int) -> list[str]:
    """Their DMs in either agent, under either of two values of `dmScope`."""
    scopes = ("telegram:", "")
    return [f"agent:{agent}:{on}direct:{person}" for agent in ("main", "ops") for on in scopes]


def agent_of(key: str) -> str:
    return key.split(":")[1]
