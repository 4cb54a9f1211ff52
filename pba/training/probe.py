"""A linear probe: a network's last layer, fitted to the features of the rest, which stays frozen.

Fine-tuning from a random head spends its first steps spoiling the pretrained features
(Kumar et al. 2022), and a short training has few steps to spare.
"""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from pba.tasks.parts.learning import Learning

MOST_IMAGES = 10_000
# The candidates for how far a head's outputs spread, before it has seen any label.
_SPREADS = (0.3, 1.0, 3.0, 10.0)
_HELD_OUT = 5  # one training image in so many chooses among them
_ITERATIONS = 60


@torch.no_grad()
def features_of(
    model: nn.Module, head: nn.Module, batches: Iterable[tuple[Tensor, Tensor]]
) -> tuple[Tensor, Tensor]:
    """What reaches `head` for each image, and the targets."""
    seen: list[Tensor] = []
    features = []
    targets = []
    with head.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0])):
        for images, batch_targets in batches:
            model(images)
            features.append(seen[-1].float())
            seen.clear()
            targets.append(batch_targets.clone())
    return torch.cat(features), torch.cat(targets)


def fitted_head(learning: Learning, features: Tensor, targets: Tensor, has_bias: bool) -> nn.Linear:
    """Fits a head by the task's loss, with the weight penalty that does best on images left out."""
    centre = features.mean(0) * has_bias
    length = (features - centre).square().sum(1).mean().sqrt().clamp(min=1e-6)
    features = (features - centre) / length
    held = torch.arange(len(features), device=features.device) % _HELD_OUT == 0

    def held_out_loss(spread: float) -> float:
        head = _fit(learning, features[~held], targets[~held], spread, has_bias)
        return learning.loss(head, features[held], targets[held]).item()

    head = _fit(learning, features, targets, min(_SPREADS, key=held_out_loss), has_bias)
    with torch.no_grad():
        head.weight.div_(length)
        if has_bias:
            head.bias.sub_(head.weight @ centre)
    return head


def _fit(
    learning: Learning, features: Tensor, targets: Tensor, spread: float, has_bias: bool
) -> nn.Linear:
    head = nn.Linear(features.shape[1], learning.output_count(), has_bias, features.device)
    for parameter in head.parameters():
        nn.init.zeros_(parameter)
    solver = torch.optim.LBFGS(
        head.parameters(), max_iter=_ITERATIONS, history_size=10, line_search_fn="strong_wolfe"
    )

    def objective() -> Tensor:
        solver.zero_grad()
        penalty = head.weight.square().sum() / (2 * spread**2 * len(features))
        loss = learning.loss(head, features, targets) + penalty
        loss.backward()
        return loss

    solver.step(objective)
    return head
