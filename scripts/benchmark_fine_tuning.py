"""Does --pretrained beat a linear probe on the frozen network? Prints docs/benchmarks.md's table.

    python scripts/benchmark_fine_tuning.py DATA_FOLDER --sets flowers spots --models resnet dinov2

The probe is scikit-learn's, on the same pixels, with its penalty chosen on the validation images.
Runs stay under --out, so the same command resumes.
"""

import argparse
import re
from functools import reduce
from pathlib import Path
from statistics import mean
from typing import Any

import timm
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from timm.models.vision_transformer import checkpoint_filter_fn
from torch import nn
from torch.utils.data import DataLoader
from torchvision.transforms.v2.functional import normalize

import pba

IMAGENET = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}
MODELS: dict[str, dict[str, Any]] = {
    "resnet": {},  # what --pretrained means alone
    "dinov2": {"model": f"{Path(__file__).stem}:dinov2", "image_size": 98},
}
# From the names of Hugging Face's DINOv2 weights to timm's.
_RENAMED = {
    "embeddings.patch_embeddings.projection": "patch_embed.proj",
    "embeddings.position_embeddings": "pos_embed",
    "embeddings.": "",
    "encoder.layer": "blocks",
    "attention.attention.query": "attn.qkv",
    "attention.output.dense": "attn.proj",
    "layer_scale": "ls",
    "lambda1": "gamma",
    "layernorm": "norm",
}


def dinov2(num_classes: int, pretrained: bool = False) -> nn.Module:
    """The small vision transformer of Oquab et al., with the weights that its authors publish."""
    model = timm.create_model("vit_small_patch14_dinov2", img_size=98, num_classes=num_classes)
    if pretrained:
        published = load_file(hf_hub_download("facebook/dinov2-small", "model.safetensors"))
        weights = model.head.state_dict(prefix="head.")
        for name, tensor in published.items():
            if ".query." in name:
                parts = (name.replace("query", part) for part in ("query", "key", "value"))
                tensor = torch.cat([published[part] for part in parts])
            if not re.search(r"\.(key|value)\.|mask_token", name):
                weights[reduce(lambda n, pair: n.replace(*pair), _RENAMED.items(), name)] = tensor
        model.load_state_dict(checkpoint_filter_fn(weights, model))
    return model


def frozen(model: str) -> nn.Module:
    if model == "dinov2":
        return dinov2(0, pretrained=True).eval()
    return timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0).eval()


@torch.no_grad()
def probe_error(data: Path, network: nn.Module, size: Any, split: str) -> float:
    features, labels = {}, {}
    for name in {"train", "val", split}:
        dataset = pba.ImageDataset(data, name, size)
        batches = (normalize(images / 255, **IMAGENET) for images, _ in DataLoader(dataset, 64))
        features[name], labels[name] = torch.cat(list(map(network, batches))), dataset.targets
    scaled = StandardScaler().fit(features["train"]).transform
    probes = [
        LogisticRegression(C=c, max_iter=1000).fit(scaled(features["train"]), labels["train"])
        for c in (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1)
    ]
    best = max(probes, key=lambda probe: probe.score(scaled(features["val"]), labels["val"]))
    return 1 - best.score(scaled(features[split]), labels[split])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sets", nargs="+", default=["flowers", "spots"])
    parser.add_argument("--models", nargs="+", default=list(MODELS), choices=list(MODELS))
    parser.add_argument("--schedule", default="mild")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--out", type=Path, default=Path("results/fine-tuning"))
    given = parser.parse_args()
    torch.set_num_threads(1)
    lines = ["| Test error | Linear probe | Fine-tuned, each seed | Change |", "|---" * 4 + "|"]
    for model in given.models:
        for name in given.sets:
            data, out = given.folder / name, given.out / f"{name}-{model}-{given.schedule}"
            settings = {"data": data, "schedule": given.schedule, "pretrained": True, "threads": 1}
            runs = [
                pba.train(pba.TrainConfig(**settings, **MODELS[model], seed=n, out=f"{out}-{n}"))
                for n in range(1, 1 + given.seeds)
            ]
            size = pba.load_model(runs[0].out).image_size
            probe = probe_error(data, frozen(model), size, "test")
            errors = [run.test_error for run in runs]
            tuned = ", ".join(f"{error:.1%}" for error in errors)
            change = mean(errors) / probe - 1
            lines.append(f"| {name}, {model} | {probe:.1%} | {tuned} | {change:+.0%} |")
    print("\n".join(lines))


if __name__ == "__main__":
    main()
