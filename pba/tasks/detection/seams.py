"""Merges the detections of overlapping tiles into those of their image."""

from collections.abc import Iterable, Iterator

import numpy as np
import torch
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from torch import Tensor

from pba.images.boxes import CLASS, area, intersection, iou
from pba.images.tiling import Tiling
from pba.tasks.detection.suppression import SCORE, within

_MOST = 20_000  # detections of one image
_SAME = 0.5  # the overlap of two views of one object, in the part that both tiles show
_AT_THE_EDGE = 0.03  # of a tile's side; a box that ends so near a seam may go on beyond it


def merged(tiles: Iterable[Tensor], tiling: Tiling) -> Tensor:
    """(detections, 6), from the highest score down. `tiles` come in the order of its corners."""
    height, width = tiling.size
    whole = torch.tensor([0.0, 0, width, height])
    lefts_and_tops = torch.from_numpy(tiling.corners()).flip(1).float()
    frames = intersection(torch.cat([lefts_and_tops, lefts_and_tops + tiling.side], 1), whole)
    found, owners = _in_the_image(tiles, frames)
    if not len(found):
        return found

    is_seam = frames[owners] != whole
    is_cut = is_seam & ((found[:, :4] - frames[owners]).abs() < _AT_THE_EDGE * tiling.side)
    pairs = np.concatenate([np.empty((2, 0), int), *_pairs(found, owners, frames, tiling)], 1)
    graph = coo_array((np.ones(pairs.shape[1], bool), tuple(pairs)), (len(found),) * 2)
    objects = torch.from_numpy(connected_components(graph, directed=False)[1]).long()
    found, is_cut = _joined(found, is_cut, objects)

    # A neighbour had a small cut box in full sight, and saw nothing there.
    is_small = (found[:, 2:4] - found[:, :2]).repeat(1, 2) < tiling.overlap * tiling.side / 2
    return _without_doubles(found[~(is_cut & is_small).any(1)])


def _in_the_image(tiles: Iterable[Tensor], frames: Tensor) -> tuple[Tensor, Tensor]:
    """The likeliest detections in the image's pixels, and each one's tile, in the tiles' order."""
    parts = []
    for own, frame in zip(tiles, frames, strict=True):
        moved = own.float().cpu().clone()
        moved[:, :4] += frame[:2].repeat(2)
        moved = within(moved, frame)
        parts.append(moved[moved[:, SCORE] > 0])
    found = torch.cat(parts)
    owners = torch.arange(len(parts)).repeat_interleave(torch.tensor(list(map(len, parts))))
    kept = found[:, SCORE].argsort(descending=True, stable=True)[:_MOST].sort().values
    return found[kept], owners[kept]


def _pairs(found: Tensor, owners: Tensor, frames: Tensor, tiling: Tiling) -> Iterator[np.ndarray]:
    """The rows of detections in neighbouring tiles that are each other's best match."""
    starts = torch.searchsorted(owners, torch.arange(len(frames) + 1)).tolist()
    grid = np.arange(len(frames)).reshape(len(tiling.starts(0)), -1)
    firsts = np.r_[grid[:, :-1].ravel(), grid[:-1].ravel()]
    seconds = np.r_[grid[:, 1:].ravel(), grid[1:].ravel()]
    for first, second in zip(firsts.tolist(), seconds.tolist(), strict=True):
        these = found[starts[first] : starts[first + 1], None]
        those = found[starts[second] : starts[second + 1]]
        if not len(these) or not len(those):
            continue
        shared = intersection(frames[first], frames[second])
        overlaps = iou(intersection(these, shared), intersection(those, shared))
        is_same = (overlaps > _SAME) & (these[..., CLASS] == those[..., CLASS])
        fits = (is_same * overlaps * these[..., SCORE] * those[..., SCORE]).numpy()
        is_best = (fits > 0) & (fits == fits.max(0)) & (fits == fits.max(1, keepdims=True))
        yield np.array(is_best.nonzero()) + np.array([[starts[first]], [starts[second]]])


def _joined(found: Tensor, is_cut: Tensor, objects: Tensor) -> tuple[Tensor, Tensor]:
    """One box for each object, and which of its sides all of its views have cut.

    A side is the mean of the views that show it, by their scores, or else the outermost.
    """

    def by_object(values: Tensor, how: str) -> Tensor:
        empty = values.new_zeros(int(objects.max()) + 1, values.shape[1])
        index = objects[:, None].expand_as(values)
        return empty.scatter_reduce(0, index, values, how, include_self=False)

    weights = ~is_cut * found[:, SCORE:]
    totals = by_object(weights, "sum")
    means = by_object(weights * found[:, :4], "sum") / totals
    highest = by_object(found, "amax")
    outermost = torch.cat([by_object(found[:, :2], "amin"), highest[:, 2:4]], 1)
    corners = torch.where(totals > 0, means, outermost)
    return torch.cat([corners, highest[:, CLASS:]], 1), totals == 0


def _without_doubles(found: Tensor) -> Tensor:
    from torchvision.ops import batched_nms  # slow to import

    found = found[area(found) > 0]
    return found[batched_nms(found[:, :4], found[:, SCORE], found[:, CLASS].long(), _SAME)]
