import json
import math
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pillow_ops import OPS

import pba
from pba.policy.forbid import forbidden_names

vectors = st.tuples(*[st.integers(0, 10 - place % 2) for place in range(60)]).map(list)
shares = st.floats(0.01, 1)
policies = st.builds(
    lambda vector, **fields: pba.Policy(slots=pba.Policy.from_vector(vector).slots, **fields),
    vectors, zoom=shares, trivial=shares, shift=shares, cutout=shares, mirror=st.booleans(),
)  # fmt: skip


def numbered(number):
    return pba.Policy(shift=number / 1000)


@given(vectors)
def test_a_vector_round_trips_and_switches_nothing_else_on(vector):
    policy = pba.Policy.from_vector(vector)
    assert policy.to_vector() == vector
    assert [slot.operation for slot in policy.slots] == [*OPS, *OPS]
    assert policy == pba.Policy(slots=policy.slots)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: pba.Policy.from_vector([0] * 59), "60 integers"),
        (lambda: pba.Policy.from_vector([11] + [0] * 59), "Rotate's probability"),
        (lambda: pba.Policy.from_vector([0, 10] + [0] * 58), "Rotate's level"),
        (lambda: pba.Policy.named("trivail"), "Did you mean 'trivial'"),
        (lambda: pba.Policy(slots=[("rotate", 1, 1)]), "Did you mean 'Rotate'"),
        (lambda: pba.Policy(shift=math.nan), "shift"),
        (lambda: pba.Policy(slots=[("Rotate", 0.25, 1)]).to_vector(), "tenths"),
        (lambda: forbidden_names(["miror"]), "Did you mean 'mirror'"),
        (lambda: pba.Schedule(5, [(1, pba.Policy())]), "epoch 0"),
        (lambda: pba.Schedule(5, [(0, pba.Policy())]).at(5), "0 to 4"),
    ],
)
def test_bad_values_are_named(make, message):
    with pytest.raises(pba.PBAError, match=message):
        make()


@given(st.integers(1, 60), st.integers(1, 500))
def test_stretching_does_not_drift(own, stretched):
    schedule = pba.Schedule(own, [(epoch, numbered(epoch)) for epoch in range(own)])
    for epoch in range(stretched):
        assert schedule.at(epoch, stretched) == numbered(int(Fraction(epoch, stretched) * own))


@given(st.lists(policies, min_size=1, max_size=3))
def test_a_schedule_file_round_trips(tmp_path_factory, stages):
    path = tmp_path_factory.mktemp("file") / "schedule.json"
    schedule = pba.Schedule(9, [(3 * i, p) for i, p in enumerate(stages)], {"name": "a [\n b ]"})
    schedule.save(path)
    loaded = pba.Schedule.load(path.parent)
    assert (loaded, loaded.source) == (schedule, schedule.source)


BY_HAND = """{"format": "pba-schedule", "version": 1, "epochs": 1e1, "stages": [
  {"start": 0, "policy": {"shift": 5e-2}},
  {"start": 4.0, "policy": {"mirror": true, "slots": [["Invert", 1, 0]]}}]}"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_schedule_as_editors_save_it(tmp_path, encoding):
    (tmp_path / "s.json").write_bytes(BY_HAND.replace("\n", "\r\n").encode(encoding))
    late = pba.Policy(mirror=True, slots=[("Invert", 1, 0)])
    wanted = pba.Schedule(10, [(0, pba.Policy(shift=0.05)), (4, late)])
    assert pba.Schedule.load(tmp_path / "s.json") == wanted


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BY_HAND.replace('"version": 1', '"version": 9'), "version 9.*Upgrade"),
        (BY_HAND.replace("mirror", "miror"), "stage 2.*Did you mean 'mirror'"),
        (BY_HAND.replace("4.0", "0"), "rising order"),
        (BY_HAND.replace('"shift"', '"shift": 0, "shift"'), "twice"),
        (BY_HAND[:-9], "not valid JSON"),
        ('{"a":' * 100_000, "nested"),
        ("[" * 50_000, "policy log"),
        ("[" * 1_000_000, "policy log"),
        (" " * 17_000_000, "16 MB"),
        ("\x80\x04\0pickle", "not a text file"),
    ],
    ids=range(10),
)
def test_bad_schedule_files_are_named(tmp_path, text, message):
    (tmp_path / "bad.json").write_text(text)
    with pytest.raises(pba.PBAError, match=f"bad.json.*{message}"):
        pba.Schedule.load(tmp_path / "bad.json")


@pytest.mark.parametrize("spell", [json.dumps, repr])
@pytest.mark.parametrize("wrap", [list, lambda vector: {"hp_policy": vector, "no_aug": False}])
def test_an_original_log_follows_the_unbroken_chain(tmp_path, spell, wrap):
    rows = [("7", "2", 3, 3, 9, 8), ("1", "0", 5, 6, 1, 2), ("4", "1", 11, 9, 2, 3)]
    lines = [spell([*row[:4], wrap([row[4]] * 60), wrap([row[5]] * 60)]) for row in rows]
    (tmp_path / "log.txt").write_text("\n".join(lines))
    schedule = pba.Schedule.load(tmp_path / "log.txt", epochs=12)
    assert [schedule.at(epoch).to_vector()[0] for epoch in range(12)] == [1] * 6 + [2] * 3 + [3] * 3
    assert (schedule.at(0).mirror, schedule.at(0).shift, schedule.at(0).cutout) == (
        True,
        1 / 8,
        0.5,
    )
    assert not pba.Schedule.load(tmp_path / "log.txt", base=pba.Policy()).at(0).mirror
    with pytest.raises(pba.PBAError, match="--schedule-epochs"):
        pba.Schedule.load(tmp_path / "log.txt", epochs=9)


def test_the_published_logs(real_data):
    cifar = pba.Schedule.load(real_data / "original-schedules" / "rcifar10_16_wrn.txt")
    assert (cifar.epochs, len(cifar.stages)) == (200, 17)
    assert [any(cifar.at(epoch).to_vector()) for epoch in range(13)] == [False] * 12 + [True]
    svhn = pba.Schedule.load(real_data / "original-schedules" / "rsvhn_16_wrn.txt", epochs=160)
    assert svhn.stages[-1].start == 159
