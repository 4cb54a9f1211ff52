"""Searches whose copies are dictated, inside a program that has already started Ray.

The images are dark, and a policy inverts none, 40% or 80% of them. The network notes the brightness
of every batch among its weights, so the winner's file tells what really trained it.
"""

import signal
import sys
from pathlib import Path
from unittest.mock import patch

import numpy as np
import ray
import torch
from ray.tune.schedulers import PopulationBasedTraining

import pba
from pba.evolution.history import Round
from pba.evolution.pbt import PBT, Assignment
from pba.training.resources import Workers
from pba.tuning.cluster import private_ray
from pba.tuning.scheduler import BarrierPBT

NONE, SOME, MOST = (pba.Policy(slots=[("Invert", chance, 0)]) for chance in (0, 0.5, 1))
START = [Assignment(0, NONE), Assignment(1, SOME), Assignment(2, MOST)]
AFTER_EPOCH = {
    2: [Assignment(0, NONE), Assignment(1, SOME), Assignment(0, SOME)],
    4: [Assignment(0, NONE), Assignment(2, MOST), Assignment(2, SOME)],
}


class Dark(torch.utils.data.Dataset):
    def __len__(self):
        return 500

    def __getitem__(self, index):
        return np.random.default_rng(index).integers(40, size=(8, 8, 3), dtype=np.uint8), index % 2


def dictated(pbt, rounds):
    return dict(enumerate(AFTER_EPOCH[rounds[-1].stop] if rounds else START))


trials, on_trial_result = [], BarrierPBT.on_trial_result


def noting(scheduler, controller, trial, result):
    trials.append(result)
    return on_trial_result(scheduler, controller, trial, result)


with (
    private_ray(Workers(2), threads=1),
    patch.object(PBT, "next_round", dictated),
    patch.object(
        PopulationBasedTraining,
        "_exploit",
        autospec=True,
        side_effect=PopulationBasedTraining._exploit,
    ) as exploit,
    patch.object(BarrierPBT, "on_trial_result", noting),
):
    for winner, wanted in ((1, [NONE, SOME, MOST]), (0, [NONE, NONE, NONE])):
        config = pba.SearchConfig(
            data=Dark(), out=Path(sys.argv[2], str(winner)), model="networks:Witness", population=3,
            epochs=6, interval=2, batch_size=300, device="cpu", preset="wide",
        )  # fmt: skip
        with patch.object(Round, "ranking", return_value=[winner]):
            result = pba.search(config)
        per_epoch = [policy for policy in wanted for _ in range(2)]
        assert [result.schedule.at(epoch) for epoch in range(6)] == per_epoch

        model = pba.load_model(result.out)
        assert model.network.steps == 6
        brightness = model.network.seen[:6] / 1000 * model.std[0] + model.mean[0]
        inverted = (brightness - model.mean[0]) / (1 - 2 * model.mean[0])
        shares = [0.8 * policy.slots[0].probability for policy in per_epoch]
        assert np.allclose(inverted, shares, atol=0.12), (inverted, shares)
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    assert exploit.call_count == 4
    # As Tune sees a trial: plain hyperparameters, and plain metrics.
    first_round = sorted(trials[:3], key=lambda result: result["config/member"])
    assert [r["config/policy/slots/Invert_1/probability"] for r in first_round] == [0, 0.5, 1]
    assert all(r["config/policy/mirror"] is False for r in trials)
    assert all(r["score"] == -r["scores/error"] and r["train_loss"] > 0 for r in trials)
    assert ray.get(ray.remote(lambda: "alive").remote()) == "alive"
print("all checks held")
