import signal
import sys
import tempfile
from pathlib import Path

import release_scenario
from release_scenario.play import play


def main() -> int:
    if len(sys.argv) not in (2, 3):
        sys.exit(release_scenario.__doc__)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # So that the gateway is ended too.
    with tempfile.TemporaryDirectory() as temporary:
        verdicts = play(sys.argv[1], Path(sys.argv[2] if sys.argv[2:] else temporary))
    print(f"{sys.argv[1]}: {verdicts.tally()}")
    return 1 if verdicts.not_working() else 0


sys.exit(main())
