"""Plays the sequences of a range of seeds, and prints each failure and a tally."""

import argparse
import collections
import functools
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import sequences
from sequences import gateway
from sequences.steps import generate
from sequences.trial import Trial, play, shrink


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "sequences", description=sequences.__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    add = parser.add_argument
    add("--seed", type=int, default=1, help="the first seed")
    add("--count", type=int, default=20, help="how many sequences")
    add("--steps", type=int, default=40, help="in each sequence")
    add("--jobs", type=int, default=os.cpu_count(), help="how many at once; one with --live")
    add("--shrink", type=float, default=30, metavar="SECONDS", help="for each failure")
    add("--verbose", action="store_true", help="also print the commands of those that pass")
    where = parser.add_mutually_exclusive_group().add_argument
    where(
        "--store",
        type=lambda typed: Path(typed).resolve(),
        metavar="DIR",
        help="start from copies of DIR, which a real gateway makes if it is missing",
    )
    where("--live", action="store_true", help="play each beside a real gateway, and shrink none")
    return parser.parse_args()


def try_seed(options: argparse.Namespace, seed: int) -> Trial:
    trial = play(*generate(seed, options.steps, options.live), options.store, options.live)
    is_shrunk = trial.fault_kind and not options.live
    return shrink(trial, options.store, options.shrink) if is_shrunk else trial


def main() -> int:
    options = parse()
    if options.store and not options.store.exists():
        gateway.make_store(options.store)
    seeds = range(options.seed, options.seed + options.count)
    tally: collections.Counter[str] = collections.Counter()
    faults: collections.Counter[str] = collections.Counter()
    with ProcessPoolExecutor(1 if options.live else options.jobs) as pool:
        trials = pool.map(functools.partial(try_seed, options), seeds)
        for seed, trial in zip(seeds, trials, strict=True):
            tally += trial.tally
            if trial.fault_kind:
                faults[trial.fault_kind] += 1
            if trial.fault_kind or options.verbose:
                print(f"seed {seed}, {trial}", flush=True)
    played = ", ".join(f"{count} {name}" for name, count in tally.most_common())
    print(f"{len(seeds)} sequences, {played}; {faults.total()} failed {dict(faults) or ''}")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
