"""How often an image really gets each operation. Few slots fire, whatever their probabilities."""

import numpy as np

from pba.policy.operations import OPERATIONS
from pba.policy.policy import Policy, Slot

LIMIT_CHANCES = (0.2, 0.3, 0.5)  # of at most 0, 1 and 2 operations


def pair_chances(slots: tuple[Slot, ...]) -> np.ndarray:
    """The exact chance that slot i fires first and slot j second, at [i + 1, j + 1].

    Visiting the slots in random order is giving each a uniform time in 0 to 1. Slots i and j fire
    first and second if j fires at some time t, i before it, and no other slot k before it:
    p_i * p_j * integral of t * product(1 - p_k * t). That is a polynomial, for which
    Gauss-Legendre quadrature is exact.
    """
    p = np.array([slot.probability for slot in slots])
    nodes, weights = np.polynomial.legendre.leggauss(len(p) // 2 + 1)
    time = (nodes + 1) / 2
    weights = weights / 2
    silent = 1 - p[:, None] * time
    fires = p[:, None] / silent
    two = np.einsum("it,jt,t->ij", fires, fires, weights * time * silent.prod(0))
    np.fill_diagonal(two, 0)
    one = p * np.where(np.eye(len(p), dtype=bool), 1, 1 - p).prod(1)

    # Row and column 0 stand for no slot.
    chances = np.zeros((len(p) + 1, len(p) + 1))
    chances[1:, 1:] = LIMIT_CHANCES[2] * two
    chances[1:, 0] = LIMIT_CHANCES[1] * (one + two.sum(1)) + LIMIT_CHANCES[2] * one
    chances[0, 0] = 1 - chances.sum()
    return chances


def operation_shares(policy: Policy) -> dict[str, float]:
    """The share of images that get each operation, from a slot or from TrivialAugment."""
    chances = pair_chances(policy.slots)
    names = np.array(["", *(slot.operation for slot in policy.slots)])
    in_trivial = {name for name, operation in OPERATIONS.items() if operation.trivial}
    offered = in_trivial - set(policy.trivial_excludes)
    trivial_share = policy.trivial / (len(offered) + 1)  # one of its choices does nothing
    shares = {}
    for name in OPERATIONS:
        is_own_slot = names == name
        first_or_second = is_own_slot | is_own_slot[:, None]
        shares[name] = (1 - policy.trivial) * chances[first_or_second].sum()
        if name in offered:
            shares[name] += trivial_share
    return shares
