"""Finds the images that show one picture: saved anew, resized, flipped, or filmed a moment later.

Being close is not enough, since all the images of a production line are. Near-duplicates are a
cluster that stands apart: its members are much closer to each other than to any other image.
"""

import math
from collections.abc import Iterator
from functools import cache

import numpy as np
from scipy.cluster.hierarchy import linkage
from scipy.fft import dctn
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import squareform

from pba.data.pixels.thumbnail import SIDE

# A distance is the difference in detail as a share of the detail. Unrelated photos are 1.4 apart,
# and a JPEG of good quality is 0.03 from its original.
_REACHES = np.geomspace(0.005, 0.4, 24)  # the longest link within a cluster
_CLOSE = 0.1  # within this, images are copies even if their labels differ
_FLIPPED = 3  # a flipped copy must be this many times closer
_ROUNDING = 0.2  # in grey levels. It keeps blank images apart, which have no detail to compare
_FEW = 4  # images
# Only images in one leaf of a random tree are compared, which keeps the time linear.
_TREES = 6
_LEAF = 256
_AT_ONCE = 1 << 14

Link = tuple[int, int, float]


def near_duplicates(thumbnails: np.ndarray, noise: np.ndarray, strata: np.ndarray) -> np.ndarray:
    """A number for each image, which its near-duplicates share. A negative stratum is unknown."""
    count = len(thumbnails)
    numbers = np.arange(count)
    links = np.fromiter(_links(thumbnails, noise), [("a", "i4"), ("b", "i4"), ("distance", "f4")])

    def clusters_within(reach: float) -> np.ndarray:
        near = links[links["distance"] <= reach]
        return components(count, near["a"], near["b"])

    for reach in _REACHES:
        clusters = clusters_within(reach)
        sizes = _sizes(clusters)
        if sizes.max(initial=0) < 2:
            continue
        stands_apart = sizes == _sizes(clusters_within(min(4 * reach, 2 * reach + 0.08)))
        is_one_picture = stands_apart & ~_merely_alike(clusters, strata, reach)
        firsts = np.unique(clusters, return_index=True)[1]
        numbers[is_one_picture] = firsts[clusters[is_one_picture]]
    return numbers


def components(count: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Numbers from 0 for the connected components of a graph with these edges."""
    graph = coo_array((np.ones(len(first), bool), (first, second)), (count, count))
    return connected_components(graph, directed=False)[1]


def _sizes(clusters: np.ndarray) -> np.ndarray:
    """The size of each image's cluster."""
    return np.bincount(clusters)[clusters]


def _merely_alike(clusters: np.ndarray, strata: np.ndarray, reach: float) -> np.ndarray:
    """Marks the images whose labels show that their cluster is no single picture."""
    known = strata >= 0
    pairs = np.column_stack([clusters[known], strata[known]])
    pairs, counts = np.unique(pairs, axis=0, return_counts=True)
    cluster, stratum = pairs.T
    is_mixed = np.bincount(cluster, minlength=len(clusters))[clusters] > 1
    holds_a_class = np.isin(clusters, cluster[2 * counts > np.bincount(strata[known])[stratum]])
    is_few = _sizes(clusters) <= _FEW
    # One such cluster may be a long video. If many images are in them, the set just looks so.
    is_typical = ~is_few & (is_mixed | holds_a_class)
    is_rejected = is_typical & (3 * is_typical[known].sum() > known.sum())
    return is_rejected | (is_few & is_mixed & (reach > _CLOSE))


def _links(thumbnails: np.ndarray, noise: np.ndarray) -> Iterator[Link]:
    """Links that join the images as single-linkage clustering does."""
    rng = np.random.default_rng(0)
    depth = math.ceil(math.log2(max(1, len(thumbnails) / _LEAF)))
    for _ in range(_TREES if len(thumbnails) > 1 else 0):
        directions = _detail() @ rng.standard_normal((SIDE**2, 1 + depth), np.float32)
        turned, turns = _turned_toward(thumbnails, directions[:, 0])
        leaves = [np.arange(len(thumbnails))]
        for heights in _projected(turned, directions[:, 1:]).T:
            in_order = (rows[heights[rows].argsort(stable=True)] for rows in leaves)
            leaves = [half for rows in in_order for half in np.array_split(rows, 2)]
        for rows in leaves:
            distances = _distances(turned[rows], noise[rows])
            distances[turns[rows, None] != turns[rows]] *= _FLIPPED
            members = rows.tolist()  # then one of each cluster, in the order that they form
            for a, b, distance, _ in linkage(squareform(distances, checks=False)).tolist():
                yield members[int(a)], members[int(b)], distance
                members.append(members[int(a)])


def _turned_toward(thumbnails: np.ndarray, direction: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Turns or flips each thumbnail to best match `direction`, so that copies lie alike."""
    grid = np.arange(SIDE**2).reshape(SIDE, SIDE)
    orders = [np.rot90(each, turns).ravel() for each in (grid, grid.T) for turns in range(4)]
    matches = _projected(thumbnails, np.column_stack([direction[o.argsort()] for o in orders]))
    turns = matches.argmax(1)
    turned = np.empty_like(thumbnails)
    for turn, order in enumerate(orders):
        turned[turns == turn] = thumbnails[turns == turn][:, order]
    return turned, turns


def _projected(thumbnails: np.ndarray, directions: np.ndarray) -> np.ndarray:
    starts = range(0, len(thumbnails), _AT_ONCE)
    return np.concatenate([thumbnails[start : start + _AT_ONCE] @ directions for start in starts])


def _distances(thumbnails: np.ndarray, noise: np.ndarray) -> np.ndarray:
    detail = thumbnails @ _detail()
    products = detail @ detail.T
    energies = (products.diagonal()[:, None] + products.diagonal()) / 2
    gain = np.square(_detail()).sum()
    floor = _ROUNDING**2 * gain
    differences = 2 * (energies - products).clip(min=0)
    # Two noisy images are one picture only if they also share their noise.
    of_own_noise = 2 * gain * noise[:, None] * noise
    are_unrelated = (of_own_noise > 0) & (differences > of_own_noise / 3)
    return np.where(are_unrelated, 2, np.sqrt((differences + floor) / (energies + floor)))


@cache
def _detail() -> np.ndarray:
    """A matrix that drops a thumbnail's brightness and plays down its slopes, which many share."""
    frequencies = np.hypot(*np.mgrid[:SIDE, :SIDE]).clip(max=SIDE / 2)
    waves = dctn(np.eye(SIDE**2).reshape(-1, SIDE, SIDE), axes=(1, 2), norm="ortho")
    return (waves * np.sqrt(frequencies)).reshape(SIDE**2, -1).astype(np.float32)
