"""Kills a search at seeded random moments, and checks that it ends as an undisturbed one does.

    python scripts/kill_search.py --kills 20

The kills fall in turn into start-up, into a later round, and into a write of each kind.
"""

import argparse
import os
import random
import signal
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from folders import make_folder, splits
from runs import Command, curves

SIGNALS = (signal.SIGKILL, signal.SIGKILL, signal.SIGTERM, signal.SIGINT)
ROUNDS = "work/rounds/*.json"
WRITES = {
    "a checkpoint": "work/tune/*/*/checkpoint_*",
    "a round's record": "work/rounds/.*.partial",
    "the schedule": ".schedule.json.*.partial",
}
MOMENTS = ("start-up", "a round", *WRITES)


def found(out: Path, pattern: str) -> set[Path]:
    with suppress(OSError):  # the search deletes folders while they are listed
        return set(out.glob(pattern))
    return set()


def wait_for_write(command: Command, out: Path, pattern: str) -> bool:
    """A write lasts a millisecond and can be missed, so give up after three rounds."""
    before, rounds = found(out, pattern), len(found(out, ROUNDS))
    while command.process.poll() is None and len(found(out, ROUNDS)) < rounds + 3:
        if found(out, pattern) - before:
            return True
        time.sleep(0.0005)
    return False


def wait_for_moment(
    command: Command, out: Path, moment: str, rng: random.Random, start_up: float
) -> str:
    """Return the moment that was reached."""
    done = len(found(out, ROUNDS))
    if moment == "start-up":
        # A quick start must not leave the search running on, and use up its rounds.
        end = time.monotonic() + (delay := rng.uniform(0.5, start_up))
        command.wait_for(lambda: time.monotonic() > end or len(found(out, ROUNDS)) > done)
        return f"start-up, at {delay:.1f} s" if time.monotonic() > end else "a round"
    rounds = done + rng.randint(1, 3)
    command.wait_for(lambda: len(found(out, ROUNDS)) >= rounds)
    time.sleep(rng.uniform(0, 0.2))
    return (
        moment if moment in WRITES and wait_for_write(command, out, WRITES[moment]) else "a round"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    rng = random.Random(given.seed)
    with tempfile.TemporaryDirectory() as name:
        data = make_folder(Path(name, "data"), splits(24, 10, 4, "abc"))
        calm, out = Path(name, "calm"), Path(name, "killed")
        flags = ["search", data, "--model", "networks:tiny", "--device", "cpu", "--population", 4]
        flags += ["--epochs", 7 * given.kills + 5, "--interval", 1]
        start = time.monotonic()
        undisturbed = Command(*flags, "--out", calm)
        undisturbed.wait_for((calm / "schedule.json").exists)
        first_round = time.monotonic() - start
        undisturbed.finish()
        for kill in range(given.kills):
            command, number = Command(*flags, "--out", out), rng.choice(SIGNALS)
            moment = wait_for_moment(command, out, MOMENTS[kill % len(MOMENTS)], rng, first_round)
            (os.killpg if number == signal.SIGINT else os.kill)(command.process.pid, number)
            command.finish(-9 if number == signal.SIGKILL else 130)  # and no process is left
            rounds = len(found(out, ROUNDS))
            print(f"{kill + 1:2}. {number.name} in {moment}, after {rounds} rounds", flush=True)
        Command(*flags, "--out", out).finish()
        for file in ("schedule.json", "model.safetensors"):
            assert (out / file).read_bytes() == (calm / file).read_bytes(), f"{file} differs"
        assert curves(out) == curves(calm), "TensorBoard differs"
        print("The schedule, the model and every TensorBoard curve equal the undisturbed run's.")


if __name__ == "__main__":
    main()
