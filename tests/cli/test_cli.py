"""Flags, config files, show, apply and the original's flags."""

import pickle
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from folders import make_folder, snapshot, splits
from PIL import Image
from runs import TESTS, record
from without_ray import without_ray

import pba
from pba.augment.engine.backends import module
from pba.cli.flags import config_from
from pba.cli.main import build_parser, main
from pba.cli.original import translate
from pba.core.config_file import read_config
from pba.models.registry import model_stride


def parsed(*words):
    return config_from(build_parser().parse_args(["search", *map(str, words)]), pba.SearchConfig)


def test_imports_stay_light():
    code = """if True:
        import sys, pba, pba.cli.main
        pba.cli.main.build_parser(), pba.Schedule.load("trivial"), pba.SearchConfig()
        assert not {"torch", "ray"} & set(sys.modules)
        [getattr(pba, name) for name in pba.__all__]
        assert "ray" not in sys.modules"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_flags_beat_a_config_saved_any_way(tmp_path, encoding):
    text = (
        "# réglages\r\n---\r\nlr: 5e-4\r\nbatch-size: '032'\r\nimage_size: 32x128\r\nepochs: 9\r\n"
        "pretrained: Yes\r\nforbid: [mirror]\r\nseeds: 2\r\nmodel:\r\ntime_limit: 1h30m\r\n"
    )
    (config := tmp_path / "c.yaml").write_bytes(text.encode(encoding))
    wanted = pba.SearchConfig(
        lr=0.0005, batch_size=32, image_size=(32, 128), epochs=3, forbid=["mirror"], time_limit=5400
    )
    assert parsed("--epochs", 3, "--config", config, "--no-pretrained") == wanted
    assert parsed("--no-pretrained", "--config", config, "--epochs", 3) == wanted


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("epoch: 3", "Did you mean 'epochs'"),
        ("lr: fast", "lr cannot be 'fast'"),
        ("lr: 1\nlr: 2", "twice"),
        ("a: b: c", "line 1 is not valid YAML"),
        ("version: 2", "version 2.*Upgrade"),
        ("- lr", "such as"),
        ("model: !!python/object/apply:os.getcwd []", "model cannot be"),
        ("a: " + "[" * 100_000, "nested"),
        ("a: &a [x, x]\nb: &b [*a, *a]\nc: [*b, *b]", "aliased"),
        ("#" * 1_100_000, "1 MB"),
    ],
    ids=range(10),
)
def test_bad_configs_are_named(tmp_path, text, message):
    (tmp_path / "bad.yaml").write_text(text)
    with pytest.raises(pba.PBAError, match=f"bad.yaml.*{message}"):
        parsed("--config", tmp_path / "bad.yaml")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("search x --epoch 3", "Did you mean '--epochs'"),
        ("search x --epochs 0", "--epochs cannot be '0'"),
        ("search x --image-size 3x4x5", "32x128"),
        ("search x --time-limit soon", "10m"),
        ("search x --forbid Invrt", "'Invert'"),
        ("search nowhere", "nowhere does not exist"),
        ("search", "No data"),
        ("train x", "--schedule is missing"),
        ("train x --schedule trival", "Did you mean 'trivial'"),
        ("apply x --schedule none --out y --copies 0", "--copies"),
        ("predict nowhere x", "no model"),
    ],
)
def test_bad_input_is_one_line_and_status_2(tmp_path, monkeypatch, capsys, words, message):
    monkeypatch.chdir(tmp_path)
    assert main(words.split()) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


@pytest.mark.parametrize(
    "path", sorted(TESTS.parent.glob("configs/*.yaml")), ids=lambda path: path.name
)
def test_shipped_configs_are_valid(path):
    kind = pba.TrainConfig if "train" in path.name else pba.SearchConfig
    config = kind(**read_config(path, kind))
    assert model_stride(config.model) > 0


@pytest.mark.parametrize(
    "path", sorted(TESTS.parent.glob("schedules/*.json")), ids=lambda path: path.name
)
def test_shipped_schedules_open_whole(path):
    assert pba.Schedule.load(path).to_json() == path.read_text()


def test_every_setting_is_in_the_manual():
    manual = (TESTS.parent / "docs/settings.md").read_text()
    names = {*pba.SearchConfig.model_fields, *pba.CompareConfig.model_fields}
    assert [name for name in names - {"data"} if f"`--{name.replace('_', '-')}" not in manual] == []


def test_show_prints_and_plots(tmp_path, capsys):
    data = make_folder(tmp_path / "data", {"$x$": 3})
    schedule = pba.Schedule(9, [(0, pba.Policy()), (4, pba.Policy(slots=[("Rotate", 0.3, 7)]))])
    schedule.save(file := tmp_path / "$^$.json")
    for _ in range(2):
        assert main(["show", str(file), "--data", str(data), "--out", str(tmp_path / "plots")]) == 0
    assert "epochs 4-8      Rotate 24.0% at level 7" in capsys.readouterr().out
    assert [np.std(Image.open(path)) > 10 for path in (tmp_path / "plots").iterdir()] == [
        True,
        True,
    ]
    assert main(["show", "trivial", "--out", str(data / "$x$/0.png")]) == 2


def test_show_counts_one_stage_in_the_singular(tmp_path, capsys):
    pba.Schedule(9, [(0, pba.Policy())]).save(file := tmp_path / "schedule.json")
    assert main(["show", str(file), "--out", str(tmp_path)]) == 0
    assert capsys.readouterr().out.startswith("9 epochs in 1 stage\n")


def test_apply_keeps_sizes_and_tree_and_never_overwrites(tmp_path, capsys):
    data = make_folder(tmp_path / "data", {".": 2, "deep/er": 3}, size=lambda n: (9 + n, 30 - n))
    (data / "broken.jpg").touch()
    pba.Schedule.constant(pba.Policy(mirror=True)).save(schedule := tmp_path / "s.json")
    (out := tmp_path / "out").mkdir()
    (out / "0_aug1.png").write_text("mine")
    before = snapshot(data)
    words = ["apply", str(data), "--schedule", str(schedule), "--out", str(out), "--copies", "4"]
    assert main(words) == 2
    assert (out / "0_aug1.png").read_text() == "mine"
    (out / "0_aug1.png").unlink()
    assert main(words) == main(words) == 0
    assert "broken.jpg" in capsys.readouterr().err
    assert (snapshot(data), len(snapshot(out))) == (before, 20)
    mirrored = set()
    for path in out.glob("deep/er/*"):
        original, copy = (
            np.array(Image.open(data / f"deep/er/{path.name[0]}.png")),
            np.array(Image.open(path)),
        )
        mirrored.add(np.array_equal(copy, original[:, ::-1]))
        assert np.array_equal(copy, original) or np.array_equal(copy, original[:, ::-1])
    assert mirrored == {True, False}
    assert main(["apply", str(data), "--schedule", "none", "--out", str(data / "copies")]) == 2


def test_the_originals_search_flags(capsys):
    words = (
        "--local_dir /r --name run --model_name wrn_40_2 --data_path /d --dataset svhn "
        "--train_size 1000 --val_size 7325 --checkpoint_freq 0 --gpu 0 --cpu 1 --num_samples 12 "
        "--perturbation_interval 3 --epochs 160 --explore cifar10 --aug_policy cifar10 --lr 0.1 "
        "--wd 0.005 --bs 64 --test_bs 25 --no_cutout --recompute_dset_stats --seed 4"
    )
    assert config_from(translate("search", words.split()), pba.SearchConfig) == pba.SearchConfig(
        out="/r/run", model="wrn-40-2", data="svhn", data_root="/d", train_size=1000,
        val_size=7325, device="cpu", threads=1, population=12, interval=3, epochs=160, lr=0.1,
        weight_decay=0.005, batch_size=64, eval_batch_size=25, seed=4, preset="paper",
        forbid=["cutout", "mirror", "shift"],
    )  # fmt: skip
    assert capsys.readouterr().err.count("is not needed") == 4


@pytest.mark.slow
def test_the_originals_train_script(tmp_path):
    data = make_folder(tmp_path / "data", splits())
    (log := tmp_path / "log.txt").write_text(repr(["1", "0", 3, 3, [0] * 60, [4] * 60]))
    words = (
        f"--data_path {data} --local_dir {tmp_path} --name run --model_name wrn_10_1 --epochs 2 "
        f"--use_hp_policy --hp_policy {log} --hp_policy_epochs 6 --flatten --no_cutout --val_size 0"
    )
    done = subprocess.run([sys.executable, TESTS.parent / "scripts/train.py", *words.split()])
    assert done.returncode == 0
    followed = pba.Schedule.load(tmp_path / "run")
    assert (followed.epochs, followed.at(3).to_vector(), followed.at(3).cutout) == (6, [4] * 60, 0)
    assert record(tmp_path / "run")["val_error"] is None
    assert translate("train", ["--restore", str(tmp_path / "run"), "--no_aug"]).out == str(
        tmp_path / "run"
    )


@pytest.mark.slow
def test_the_doctor_reports_each_check_and_a_failing_one(capsys, monkeypatch):
    idle = SimpleNamespace(load=lambda _: lambda inputs: (inputs.images, None), module=module)
    monkeypatch.setattr("pba.commands.doctor.backends", idle)
    with without_ray():
        assert main(["doctor"]) == 1
    block = capsys.readouterr().out
    for check in ("a search of two members", "floats and volumes", "patches of bands", "a program"):
        assert f"{check}: ok" in block
    assert "the Numba kernel: FAILED: RuntimeError: its pixels differ" in block
    assert block.startswith(f"```\npba-augment {pba.__version__}")


def test_a_changed_config_remembers_which_settings_were_left_open():
    config = pba.TrainConfig(data="photos", metric="accuracy", epochs=3, train_size="auto")
    given = {"data", "metric", "epochs", "train_size"}
    assert config.updated(seed=2).model_fields_set == {*given, "seed"}
    assert "pretrained" in config.updated(pretrained=False).model_fields_set  # the default
    assert config.updated(metric=None, epochs=None).model_fields_set == {"data", "train_size"}
    assert pickle.loads(pickle.dumps(config)).model_fields_set == given
    assert pba.TrainConfig(**dict(config)) == config


@pytest.mark.parametrize(
    ("name", "typed", "meant"),
    [
        ("epochs", "1e2", 100),
        ("epochs", np.int64(3), 3),
        ("val_size", " Auto", None),
        ("image_size", np.int32(8), (8, 8)),
        ("image_size", "32\u00d7128", (32, 128)),
        ("time_limit", "1 hour 30 min", 5400),
        ("metric", "Balanced_Accuracy", "balanced-accuracy"),
        ("task", "Multi-Label", "multilabel"),
        ("forbid", "turn, mirror", ("mirror", "turn")),
        ("strict", "Yes", True),
        ("tag_separator", " ", "space"),
        ("out", Path("run"), "run"),
    ],
)
def test_settings_are_read_as_people_type_them(name, typed, meant):
    assert getattr(pba.SearchConfig(**{name: typed}), name) == meant


@pytest.mark.parametrize(
    "bad",
    [{"epochs": True}, {"epochs": 2.5}, {"lr": "nan"}, {"lr": 0}, {"seed": 2**32}, {"out": " "}],
    ids=str,
)
def test_a_bad_setting_is_named(bad):
    with pytest.raises(pba.PBAError, match=f"--{next(iter(bad))} cannot be"):
        pba.SearchConfig(**bad)


def test_an_unknown_setting_gets_a_suggestion():
    with pytest.raises(pba.PBAError, match="Did you mean 'epochs'"):
        pba.SearchConfig(epoch=3)


def test_show_never_writes_into_data_that_is_named_from_home(tmp_path, monkeypatch, capsys):
    data = make_folder(tmp_path / "data", {"a": 1})
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    assert main(["show", "mild", "--data", "~/data", "--out", str(data / "plots")]) == 2
    assert "never written to" in capsys.readouterr().err
