import pytest
import torch

from pba.models.registry import build_model
from pba.models.shake import ShakeDropBlock, ShakeShakeBlock, _shake


@pytest.mark.parametrize(
    ("name", "millions"),
    [
        ("wrn-40-2", 2.2),
        ("wrn-28-10", 36.5),
        ("shake-shake-32", 2.9),
        ("shake-shake-96", 26.2),
        ("shake-shake-112", 35.6),  # the 96d figure, scaled by the square of the width
        ("pyramidnet-272", 26.0),
    ],
)
def test_parameter_counts_are_the_published_ones(name, millions):
    with torch.device("meta"):
        model = build_model(name, 10, (32, 32))
    # PyramidNet's figure holds without the 0.2 million of its normalisation layers.
    assert round(sum(p.numel() for p in model.parameters() if p.ndim > 1) / 1e6, 1) == millions


@pytest.mark.parametrize(
    "name", ["compact", "compact-narrow", "wrn-10-1", "shake-shake-8", "pyramidnet-272"]
)
def test_odd_sizes_train(name):
    model = build_model(name, 5, None)
    logits = model(torch.randn(2, 3, 9, 13))
    logits.sum().backward()
    assert logits.shape == (2, 5)
    assert all(parameter.grad is not None for parameter in model.parameters())


def test_shaking_scales_the_gradient_on_its_own():
    x = torch.ones(1, requires_grad=True)
    y = _shake(x, torch.tensor(0.25), torch.tensor(0.75))
    y.backward()
    assert (y.item(), x.grad.item()) == (0.25, 0.75)


@pytest.mark.parametrize(
    "make", [lambda: ShakeShakeBlock(4, 4, 1), lambda: ShakeDropBlock(4, 2, 1, 0.5)]
)
def test_evaluation_is_the_mean_of_training(make):
    torch.manual_seed(0)
    block, x = make().eval(), torch.randn(2, 4, 3, 3)
    wanted = block(x)
    block.training = True  # the normalisation layers stay fixed
    draws = torch.stack([block(x) for _ in range(600)])
    assert draws.std(0).max() > 0.02
    assert ((draws.mean(0) - wanted).abs() <= 0.2 * draws.std(0) + 1e-5).all()
