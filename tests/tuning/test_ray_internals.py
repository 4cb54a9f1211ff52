"""What reaching into Ray's actor pool buys. pba/tuning/ray_internals.py names the other tests."""

from folders import make_folder, splits
from runs import Command


def test_each_worker_is_one_process_that_stays_even_if_it_starts_late(tmp_path):
    data = make_folder(tmp_path / "data", splits())
    flags = "--model", "faults:faulty", "--population", 6, "--epochs", 4, "--concurrency", 2
    options = {"FAULTS": tmp_path, "SLOW_START": tmp_path / "one-has-started"}
    Command("search", data, "--out", tmp_path / "run", *flags, **options).finish()
    assert (tmp_path / "one-has-started").exists()
    assert len(list(tmp_path.glob("pid-*"))) == 2
