"""How far each image of a site is from the nearest training images, by their traits."""

import math

import torch
from torch import Tensor

from pba.analysis.site.traits import traits_of

_NEIGHBOURS = 3
_RIDGE = 0.15  # keeps a direction in which the images hardly vary from deciding everything
# Of the site's, in those at home. More would hide a difference that only some of its images have.
_MOST_VARIANCE = 4


class Distances:
    """Traits are whitened, so that a small difference in every image counts for more than one
    that also lies between the classes.
    """

    def __init__(self, training: Tensor, held_out: Tensor, site: Tensor) -> None:
        ours, theirs = _traits(training), _traits(site)
        self._whitening = _whitening(ours, theirs)
        self._training = ours @ self._whitening
        self._site = theirs @ self._whitening
        own = torch.cdist(self._training, self._training).fill_diagonal_(math.inf)
        self._spacing = own.topk(_NEIGHBOURS, largest=False).values.mean(1)
        self.unchanged, excess = self._to_the_training(self._site)
        self._held_out = _traits(held_out) @ self._whitening
        usual, usual_excess = self._to_the_training(self._held_out)
        self.usual = float(usual.mean())
        self.gap = float(excess.mean() - usual_excess.mean())
        self.gap_error = math.hypot(standard_error(excess), standard_error(usual_excess))

    def to(self, changed: Tensor) -> Tensor:
        """For each image of the site, the distance to the nearest of these."""
        distances = torch.cdist(self._site, _traits(changed) @ self._whitening)
        return distances.topk(_NEIGHBOURS, largest=False).values.mean(1)

    def offset_from(self, changed: Tensor) -> float:
        """How far the site lies from these as a whole, beyond what images from home do."""
        chance = _offset(self._held_out[: len(self._site)], self._training)
        return max(_offset(self._site, _traits(changed) @ self._whitening) - chance, 0)

    def partners_among(self, changed: Tensor, count: int) -> Tensor:
        """For the site's first images, the number of a near one each."""
        _, partners = _paired(self._site[:count], _traits(changed) @ self._whitening)
        return partners

    def _to_the_training(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """Each point's distance, and how far that exceeds the spacing among its neighbours.

        A site that only has more images of a varied class has longer distances, but no excess.
        """
        distances, nearest = torch.cdist(points, self._training).topk(_NEIGHBOURS, largest=False)
        return distances.mean(1), (distances - self._spacing[nearest]).mean(1)


def _offset(points: Tensor, partners: Tensor) -> float:
    """How far points lie from their partners on average, in whichever direction they share."""
    rows, columns = _paired(points, partners)
    return float((points[rows] - partners[columns]).mean(0).norm())


def _paired(points: Tensor, partners: Tensor) -> tuple[Tensor, Tensor]:
    """Gives each point a partner of its own. Otherwise a few photos, bleached beyond recognition,
    could stand in for all sketches.
    """
    from scipy.optimize import linear_sum_assignment  # slow to import

    rows, columns = linear_sum_assignment(torch.cdist(points, partners))
    return torch.from_numpy(rows), torch.from_numpy(columns)


def standard_error(values: Tensor) -> float:
    return float(values.std()) / math.sqrt(len(values))


def _traits(images: Tensor) -> Tensor:
    return torch.stack(list(traits_of(images).values()), 1).double()


def _whitening(ours: Tensor, theirs: Tensor) -> Tensor:
    """By the variance at home, and by the mean of both where the site's is larger."""
    covariance = torch.cov(ours.T)
    spreads = covariance.diagonal().sqrt() + 1e-3
    variances, axes = torch.linalg.eigh(covariance / spreads / spreads[:, None])
    at_home = axes / (variances + _RIDGE).sqrt() / spreads[:, None]
    variances, axes = torch.linalg.eigh(torch.cov((theirs @ at_home).T))
    return at_home @ axes / ((1 + variances.clamp(1, _MOST_VARIANCE)) / 2).sqrt()
