"""Whole searches on a real, private Ray."""

import ipaddress
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from types import SimpleNamespace

import psutil
import pytest
from folders import make_folder, picture, splits
from runs import TESTS, Command, curves, events, record
from tensorboard.backend.event_processing import data_provider, plugin_event_multiplexer
from tensorboard.context import RequestContext
from tensorboard.plugins.base_plugin import TBContext
from tensorboard.plugins.hparams import api_pb2, backend_context, list_session_groups
from without_ray import without_ray

import pba
from pba.cli.main import main

CLASSES = ["<b>", "$x$", "=1+1"]
SMALL = ["--model", "faults:faulty", "--population", 4, "--epochs", 16, "--interval", 2]
ROUND_ENDS = [5, 7, 8, 10, 11, 13, 14, 15, 16]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    root = tmp_path_factory.mktemp("search") / "my <i> données"
    return make_folder(root, splits(16, 10, 4, CLASSES), size=lambda n: (16 + n, 30 - n))


def search(data, out, *flags, faults=(), **options):
    folder = out.parent / "faults"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for fault in faults:
        (folder / fault).touch()
    flags = "--concurrency", 1, *flags  # unless they say otherwise, since a worker is slow to start
    return Command("search", data, "--out", out, *SMALL, *flags, FAULTS=folder, **options)


@pytest.fixture(scope="module")
def undisturbed(data, tmp_path_factory):
    """One search, watched as it runs."""
    out = tmp_path_factory.mktemp("undisturbed") / "run"
    watch = {"SOCKET_LOG": out.parent / "sockets", "SLOW_START": out.parent / "one-has-started"}
    command = search(data, out, "--concurrency", 2, **watch)
    addresses, niceness, most_checkpoints = set(), set(), 0
    workers = {}
    while command.process.poll() is None:
        for process in command.processes():
            with suppress(psutil.Error):
                niceness.add(process.nice())
                if "".join(process.cmdline()).startswith(("ray::IDLE", "ray::Resource")):
                    workers[process.pid] = process.create_time()
                for connection in process.net_connections("inet"):
                    addresses |= {end.ip for end in (connection.laddr, connection.raddr) if end}
        with suppress(OSError):
            most_checkpoints = max(most_checkpoints, len(list(out.rglob("state.safetensors"))))
        with suppress(subprocess.TimeoutExpired):
            command.process.wait(0.3)
    return SimpleNamespace(
        out=out,
        said=command.finish(),
        niceness=niceness,
        workers=workers,
        addresses=addresses,
        most_checkpoints=most_checkpoints,
    )


def assert_same_result(out, undisturbed):
    for name in ("schedule.json", "model.safetensors"):
        assert (out / name).read_bytes() == (undisturbed.out / name).read_bytes()
    assert curves(out) == curves(undisturbed.out)


def test_it_leaves_what_the_user_needs_and_says_nothing_of_ray(undisturbed):
    assert {path.name for path in undisturbed.out.glob("[!.]*")} == {
        "schedule.json", "summary.json", "config.yaml", "model.safetensors", "report.html",
        "tensorboard", "history.json", "run.json", "seen.npz",
    }  # fmt: skip
    assert 0 < undisturbed.most_checkpoints <= 3 * 4
    assert "Plan: faults:faulty at 16x16 (crop), 16 epochs" in undisturbed.said
    assert not re.search(r"\bray\b|INFO|pid=", undisturbed.said, re.IGNORECASE)
    assert "/" not in (undisturbed.out / "schedule.json").read_text()


def test_it_stays_on_loopback(undisturbed):
    addresses = [
        ipaddress.ip_address(text.removeprefix("::ffff:")) for text in undisturbed.addresses
    ]
    assert addresses
    # Sampling would miss a brief request, so every Python process also logs its own.
    hosts = set((undisturbed.out.parent / "sockets").read_text().split())
    assert hosts
    assert hosts <= {"127.0.0.1", "::1", "localhost"}
    assert all(address.is_loopback for address in addresses), addresses


def test_trials_run_on_the_workers_that_ray_started_first(undisturbed):
    first = sorted(undisturbed.workers, key=undisturbed.workers.get)[:2]
    trained = {path.name for path in undisturbed.out.parent.glob("faults/pid-*")}
    assert trained & {f"pid-{pid}" for pid in first}  # Ray may not wait for one that is slow


def test_each_worker_is_one_process_that_stays_even_if_it_starts_late(undisturbed):
    assert (undisturbed.out.parent / "one-has-started").exists()
    assert len(list(undisturbed.out.parent.glob("faults/pid-*"))) == 2


def test_workers_have_the_priority_of_the_command(undisturbed):
    assert undisturbed.niceness == {psutil.Process().nice()}


def texts(out, run, tag):
    read = events(out / "tensorboard" / run)
    notes = read.Tensors(tag) if tag in read.Tags()["tensors"] else []
    return [" ".join(note.tensor_proto.string_val[0].decode().split()) for note in notes]


def test_tensorboard_shows_members_copies_and_the_winner(undisturbed):
    out, points = undisturbed.out, curves(undisturbed.out)
    assert {run for run, _ in points} == {"winner", *(f"member-0{n}" for n in range(4))}
    rounds = record(out, "history")["rounds"]
    for (run, _), curve in points.items():
        trained = ROUND_ENDS
        if run != "winner":
            later = [each for each in rounds[1:] if each["members"][int(run[-1])]["scores"]]
            trained = [ROUND_ENDS[0], *(each["stop"] for each in later)]
        assert [step for step, _ in curve] == trained
    schedule = pba.Schedule.load(out)
    for knob in ("mirror", "trivial", "rotate", "shift"):
        followed = [value for _, value in points["winner", f"policy/{knob}"]]
        assert followed == pytest.approx(
            [float(getattr(schedule.at(e - 1), knob)) for e in ROUND_ENDS]
        )
    assert points["winner", "val/accuracy"][-1][1] == pytest.approx(1 - record(out)["val_error"])
    for tag in {tag for _, tag in points if tag.startswith("policy")}:
        assert any(
            value for (_, name), curve in points.items() if name == tag for _, value in curve
        )
    copies = [text for n in range(4) for text in texts(out, f"member-0{n}", "lineage/copies")]
    assert sum("branched from the trunk" in text for text in copies) == 4
    story = r"member \d \((validation loss [\d.e-]+|idle)\) copied member \d \(validation loss "
    assert all(re.search(story, text) for text in copies if "trunk" not in text)
    assert any(re.search(r"changed .*\w+ from [\d.]+ to [\d.]+", text) for text in copies)
    assert any(
        "stopped" in text for n in range(4) for text in texts(out, f"member-0{n}", "lineage/stops")
    )
    assert "epochs 0-4: reflect, shift 0.125" in texts(out, "winner", "schedule")[0]
    assert "Unclear:" in texts(out, "winner", "effects")[0]
    samples = events(out / "tensorboard/winner").Images("augmented")
    assert len(samples) == len(schedule.stages)


def test_the_hparams_tab_has_each_trials_knobs_and_scores(undisturbed):
    runs = plugin_event_multiplexer.EventMultiplexer().AddRunsFromDirectory(str(undisturbed.out))
    provider = data_provider.MultiplexerDataProvider(runs.Reload(), str(undisturbed.out))
    context = backend_context.Context(TBContext(data_provider=provider))
    request = api_pb2.ListSessionGroupsRequest(slice_size=99, allowed_statuses=range(4))
    groups = list_session_groups.Handler(RequestContext(), context, "", request).run()
    rows, points = {group.name: group for group in groups.session_groups}, curves(undisturbed.out)
    assert rows.keys() == {run for run, _ in points}
    rounds = record(undisturbed.out, "history")["rounds"]
    for member in range(4):
        *_, last = (each["members"][member] for each in rounds if each["members"][member]["scores"])
        row = rows[name := f"member-0{member}"]
        followed = [value for _, value in points[name, "policy/rotate"]]
        assert row.hparams["rotate"].number_value in followed[1:]
        scores = {metric.name.tag: metric.value for metric in row.metric_values}
        assert scores["1_scores/error"] == pytest.approx(last["scores"]["error"])
    assert min(tag for _, tag in points) == "1_scores/error" < "augmented"


def test_what_it_learned_is_said_stored_and_drawn(undisturbed):
    effects = record(undisturbed.out)["effects"]
    assert effects.keys() >= {"trivial", "cutout", "hue"}
    html = (undisturbed.out / "report.html").read_text()
    for effect in effects.values():
        assert effect["interval"][0] <= effect["change"] <= effect["interval"][1]
        line = f"{effect['verdict'].title()}:.*{effect['words']}"
        assert bool(re.search(line, undisturbed.said)) == (effect["verdict"] != "unclear")
        assert re.search(line, html)
    assert "The effect of each knob" in html
    assert "The scout" in undisturbed.said
    assert "The scout" in html
    assert html.count("all epochs") <= 2  # as a stage, and as a row of examples


def test_the_report_is_offline_and_names_stay_text(undisturbed):
    html = (undisturbed.out / "report.html").read_text()
    assert "&lt;b&gt;" in html
    assert not re.search(r'<b>|<i>|<script|(src|href)="(?!data:)', html)
    note = (
        events(undisturbed.out / "tensorboard/winner").Tensors("run")[0].tensor_proto.string_val[0]
    )
    assert all(line.startswith(b"    ") for line in note.splitlines())


def test_the_printed_command_retrains(undisturbed, tmp_path):
    words = shlex.split(record(undisturbed.out)["next"]["Retrain with it:"])
    assert main([*words[1:], "--out", str(tmp_path / "run")]) == 0
    assert pba.Schedule.load(tmp_path / "run") == pba.Schedule.load(undisturbed.out)
    assert len(record(tmp_path / "run")["curve"]) == 16


def test_a_schedule_retrains_a_larger_network_at_a_larger_size(data, undisturbed, tmp_path):
    settings = {"model": "timm:resnet10t", "image_size": 96, "epochs": 2}
    pba.train(pba.TrainConfig(data=data, schedule=undisturbed.out, out=tmp_path, **settings))
    searched = pba.Schedule.load(undisturbed.out)
    followed = [value for _, value in curves(tmp_path)["train", "policy/shift"]]
    assert followed == pytest.approx([searched.at(0).shift, searched.at(8).shift])


def test_a_finished_or_moved_run_is_recognised_and_never_overwritten(
    data, undisturbed, tmp_path, capsys
):
    out, changed = (
        shutil.copytree(undisturbed.out, tmp_path / "moved"),
        shutil.copytree(data, tmp_path / "data"),
    )

    def again(*flags, command="search", status=2):
        small = SMALL if command == "search" else []
        assert main(list(map(str, [command, changed, "--out", out, *small, *flags]))) == status
        return capsys.readouterr().err

    assert "already finished" in again(status=0)
    assert "already finished" in again("--config", out / "config.yaml", status=0)
    assert "--seed was 0 and is 1" in again("--seed", 1)
    assert "--lr was 0.05 and is 0.1" in again("--lr", 0.1)
    assert "a run of `pba search`" in again("--schedule", "none", command="train")
    picture("new").save(changed / "val/<b>/0.png")
    assert "val images changed" in again()
    assert_same_result(out, undisturbed)
    assert pba.load_model(out).classes == sorted(CLASSES)


def test_resources_test_images_and_a_killed_worker_change_nothing(data, undisturbed, tmp_path):
    other = shutil.copytree(data, tmp_path / "data")
    make_folder(other, {"test/<b>": 9}, size=(90, 20))
    long_temp = tmp_path / ("très long " * 12)
    long_temp.mkdir()
    flags = "--cache-gb", 0, "--workers", 0, "--out", "résultat [1]"
    said = search(
        "data", tmp_path / "run", *flags, faults=["die-2-7"], cwd=tmp_path, TMPDIR=long_temp
    ).finish()
    assert "worker of member 2 was lost" in said
    assert "raylet" not in said
    assert_same_result(tmp_path / "résultat [1]", undisturbed)


def test_it_resumes_after_each_kind_of_kill(data, undisturbed, tmp_path):
    out = tmp_path / "run"
    second_search = pba.search  # imported now, not while the first one runs on
    # Ctrl-C reaches the whole process group. The last kill comes as a checkpoint appears.
    for kill, number, status, pattern in (
        (os.killpg, signal.SIGINT, 130, "work/rounds/00002.json"),
        (os.kill, signal.SIGTERM, 130, "work/rounds/*.json"),
        (os.kill, signal.SIGKILL, -9, "work/tune/*/member-*/checkpoint_*"),
    ):
        before = set(out.glob(pattern))
        command = search(data, out, faults=["hold-15"])
        command.wait_for(lambda: set(out.glob(pattern)) - before)  # noqa: B023
        if number == signal.SIGINT:
            with pytest.raises(pba.PBAError, match="Another process"):
                second_search(pba.SearchConfig(data=data, out=out))
        kill(command.process.pid, number)
        command.finish(status)
        assert pba.Schedule.load(out).epochs < 16
        out = out.rename(tmp_path / f"moved-{number}")
    assert "Resuming after epoch" in search(data, out).finish()
    assert_same_result(out, undisturbed)


@pytest.mark.parametrize("script", ["known_lineage.py", "two_nodes.py"])
def test_programs_that_start_ray_themselves(script, data, undisturbed, tmp_path):
    arguments = [data, tmp_path, undisturbed.out, *SMALL]
    done = subprocess.run(
        [sys.executable, TESTS / "tuning" / script, *map(str, arguments)],
        env={**os.environ, "FAULTS": str(tmp_path), "PYTHONPATH": str(TESTS)},
        capture_output=True, text=True, timeout=600,
    )  # fmt: skip
    assert done.returncode == 0, done.stdout + done.stderr
    assert "all checks held" in done.stdout


def test_the_demo(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    with without_ray():
        assert main(["demo"]) == 0
    said = capsys.readouterr().err
    assert "synthetic" in said
    out = tmp_path / "results/demo"
    summary = record(out / "compare")
    assert {"searched", "none", "trivial-unflipped"} <= {*summary["arms"], *summary["stopped"]}
    assert summary["stopped"]["standard"] == "the screen ruled out mirror"
    assert summary["message"] in said
    # b, d, p and q are flips of each other, which the search must have found out.
    assert not any(policy.mirror for _, policy in pba.Schedule.load(out / "search").stages)
    assert record(out / "search")["effects"]["mirror"]["verdict"] == "harms"
    assert summary["arms"]["searched"]["test_error"] < 0.2
    assert record(out / "train")["test_error"] < 0.2
