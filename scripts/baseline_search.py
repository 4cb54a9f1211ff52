"""The search that a user would write: stock Tune PBT, torchvision transforms, eager steps.

benchmark_search.py times it. Only the private Ray and the network are borrowed from pba.
"""

import argparse
import math
import random
import tempfile
from pathlib import Path

import torch
from ray import tune
from ray.tune.schedulers import PopulationBasedTraining
from torch.nn import functional as F
from torch.utils.data import DataLoader
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

from pba.core.threads import usable_cores
from pba.models.registry import build_model
from pba.training.resources import Workers
from pba.tuning.cluster import private_ray

SLOTS = 2


class Member(tune.Trainable):
    def setup(self, config: dict) -> None:
        torch.set_num_threads(1)
        self.device = config["device"]
        self.reset_config(config)

    def reset_config(self, config: dict) -> bool:
        fit = [v2.Resize(32), v2.CenterCrop(32)]
        finish = [
            v2.PILToTensor(),
            v2.ToDtype(torch.float32, scale=True),
            v2.Normalize([0.5] * 3, [0.25] * 3),
        ]
        augment = [
            v2.RandAugment(2, config["magnitude"]),
            v2.RandomCrop(32, 4),
            v2.RandomHorizontalFlip(),
        ]
        train = ImageFolder(
            f"{config['data']}/train", v2.Compose([*fit, *augment, *finish, v2.RandomErasing(1)])
        )
        val = ImageFolder(f"{config['data']}/val", v2.Compose(fit + finish))
        workers = usable_cores() // SLOTS - 1
        options = {"num_workers": max(0, workers), "persistent_workers": workers > 0}
        self.train_loader = DataLoader(train, config["batch_size"], shuffle=True, **options)
        self.val_loader = DataLoader(val, 256, **options)
        self.model = build_model(config["model"], len(train.class_to_idx), None).to(self.device)
        self.optimizer = torch.optim.SGD(
            self.model.parameters(), 0.05, 0.9, weight_decay=5e-3, nesterov=True
        )
        return True

    def step(self) -> dict:
        """One interval, as in our search, so that neither validates more often."""
        self.model.train()
        for epoch in range(self.config["interval"]):
            done = (self.iteration * self.config["interval"] + epoch) / self.config["epochs"]
            self.optimizer.param_groups[0]["lr"] = 0.025 * (1 + math.cos(math.pi * done))
            for images, labels in self.train_loader:
                self.optimizer.zero_grad()
                F.cross_entropy(
                    self.model(images.to(self.device)), labels.to(self.device)
                ).backward()
                torch.nn.utils.clip_grad_norm_(self.model.parameters(), 5)
                self.optimizer.step()
        self.model.eval()
        with torch.no_grad():
            right = [self.model(x.to(self.device)).argmax(1).cpu() == y for x, y in self.val_loader]
        return {"accuracy": torch.cat(right).float().mean().item()}

    def save_checkpoint(self, folder: str) -> None:
        torch.save([self.model.state_dict(), self.optimizer.state_dict()], Path(folder, "state.pt"))

    def load_checkpoint(self, folder: str) -> None:
        model, optimizer = torch.load(Path(folder, "state.pt"), weights_only=True)
        self.model.load_state_dict(model)
        self.optimizer.load_state_dict(optimizer)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=lambda path: str(Path(path).absolute()))
    for name in ("model", "device"):
        parser.add_argument(f"--{name}", required=True)
    for name in ("population", "epochs", "interval", "batch-size"):
        parser.add_argument(f"--{name}", type=int, required=True)
    given = parser.parse_args()
    scheduler = PopulationBasedTraining(
        time_attr="training_iteration",
        perturbation_interval=1,
        hyperparam_mutations={"magnitude": list(range(31))},
        synch=True,
    )
    random.seed(0)
    with (
        private_ray(Workers(SLOTS, gpus=(0,) * (given.device == "cuda")), 1),
        tempfile.TemporaryDirectory() as storage,
    ):
        results = tune.Tuner(
            tune.with_resources(Member, {"CPU": 1, "GPU": (given.device == "cuda") / SLOTS}),
            param_space=vars(given),
            tune_config=tune.TuneConfig(
                metric="accuracy",
                mode="max",
                num_samples=given.population,
                scheduler=scheduler,
                reuse_actors=True,
            ),
            run_config=tune.RunConfig(
                storage_path=storage,
                verbose=0,
                stop={"training_iteration": given.epochs // given.interval},
            ),
        ).fit()
        if results.errors:
            raise results.errors[0]


if __name__ == "__main__":
    main()
