"""Kills a search at seeded random moments, and checks that it ends as an undisturbed one does.

    python scripts/kill_search.py --kills 20

Half of the kills come after a random delay, start-up included. The others wait until a checkpoint
or a round's record is being written.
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


def wait_for_write(command: Command, out: Path, pattern: str) -> bool:
    """A write lasts a millisecond and can be missed, so give up after two rounds."""

    def found(pattern: str) -> set[Path]:
        with suppress(OSError):
            return set(out.glob(pattern))
        return set()

    before, rounds = found(pattern), len(found(ROUNDS))
    while command.process.poll() is None and len(found(ROUNDS)) < rounds + 2:
        if found(pattern) - before:
            return True
        time.sleep(0.0005)
    return False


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
        flags += ["--epochs", 3 * given.kills + 20, "--interval", 1]
        start = time.monotonic()
        undisturbed = Command(*flags, "--out", calm)
        undisturbed.wait_for((calm / "schedule.json").exists)
        first_round = time.monotonic() - start
        undisturbed.finish()
        for kill in range(given.kills):
            command, number = Command(*flags, "--out", out), rng.choice(SIGNALS)
            if kill % 2:
                moment = rng.choice(list(WRITES))
                if not wait_for_write(command, out, WRITES[moment]):
                    moment = "the end of a round"
            else:
                time.sleep(delay := rng.uniform(0.5, first_round + 0.3))
                moment = f"{delay:.1f} s"
            (os.killpg if number == signal.SIGINT else os.kill)(command.process.pid, number)
            command.finish(-9 if number == signal.SIGKILL else 130)  # and no process is left
            rounds = len(list(out.glob(ROUNDS)))
            print(f"{kill + 1:2}. {number.name} at {moment}, after {rounds} rounds", flush=True)
        Command(*flags, "--out", out).finish()
        for file in ("schedule.json", "model.safetensors"):
            assert (out / file).read_bytes() == (calm / file).read_bytes(), f"{file} differs"
        assert curves(out) == curves(calm), "TensorBoard differs"
        print("The schedule, the model and every TensorBoard curve equal the undisturbed run's.")


if __name__ == "__main__":
    main()
