"""Searches whose copies are dictated, inside a program that has already started Ray.

The images are dark, and a policy inverts none, 40% or 80% of them. The network notes the brightness
of every batch among its weights, so the winner's file tells what really trained it.
"""

import sys
from pathlib import Path
from unittest.mock import patch

import numpy as np
import ray
import torch
from ray.tune.schedulers import PopulationBasedTraining

import pba
from pba.policy.evolution import Evolution, Turn
from pba.policy.history import Round
from pba.training.hardware import Slots
from pba.tuning.cluster import private_ray

NONE, SOME, MOST = (pba.Policy(slots=[("Invert", chance, 0)]) for chance in (0, 0.5, 1))
START = [Turn(0, NONE), Turn(1, SOME), Turn(2, MOST)]
AFTER_EPOCH = {
    2: [Turn(0, NONE), Turn(1, SOME), Turn(0, SOME)],
    4: [Turn(0, NONE), Turn(2, MOST), Turn(2, SOME)],
}


class Dark(torch.utils.data.Dataset):
    def __len__(self):
        return 500

    def __getitem__(self, index):
        return np.random.default_rng(index).integers(40, size=(8, 8, 3), dtype=np.uint8), index % 2


with (
    private_ray(Slots(2), threads=1, device="cpu"),
    patch.object(Evolution, "start", lambda _: START),
    patch.object(
        Evolution, "next_round", lambda _, policies, ranking, epoch, epochs: AFTER_EPOCH[epoch]
    ),
    patch.object(
        PopulationBasedTraining,
        "_exploit",
        autospec=True,
        side_effect=PopulationBasedTraining._exploit,
    ) as exploit,
):
    for winner, wanted in ((1, [NONE, SOME, MOST]), (0, [NONE, NONE, NONE])):
        config = pba.SearchConfig(
            data=Dark(), out=Path(sys.argv[2], str(winner)), model="networks:Witness", population=3,
            epochs=6, interval=2, batch_size=300, device="cpu",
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
    assert exploit.call_count == 4
    assert ray.get(ray.remote(lambda: "alive").remote()) == "alive"
print("all checks held")
