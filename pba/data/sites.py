"""Validation and test images from other sites, joined to the catalog of the home site."""

import os
from dataclasses import replace
from typing import Any

import numpy as np

from pba.core.errors import PBAError
from pba.core.questions import Unanswered
from pba.core.settings import DataConfig, Role, flag, settings_for
from pba.core.wording import suggest
from pba.data import findings
from pba.data.catalog import HOME, PER_IMAGE, Catalog, Scan, assembled, scan_images, with_findings
from pba.data.groups import separated
from pba.data.inputs import open_index
from pba.data.relabelling import as_test, open_like, translated
from pba.data.splits import leaves_too_few, sharing_in_words
from pba.formats.index import NO_GROUP, TEST, TRAIN, VAL, Index, canonical
from pba.formats.sources import Files, joined

_FEWEST_GROUPS = 5  # fewer are sites, and nothing that a split or an interval could go by


def open_catalog(config: DataConfig) -> Catalog:
    """The catalog of all the data that the settings name."""
    index = open_index(config)
    scanned = scan_images(config, index)
    away = [split for split in ("val", "test") if _is_away(config, split)]
    if not away:
        return with_findings(assembled(config, index, scanned))

    in_groups = {split: _in_groups(config, index, split) for split in away}
    if np.sum(list(in_groups.values()), 0).max() > 1:
        raise PBAError("--val-groups and --test-groups name the same group. Give it to one.")
    is_home = ~np.any(list(in_groups.values()), 0)
    if not is_home.any():
        raise PBAError("--val-groups and --test-groups leave no image to train on. Name fewer.")
    home = _home_catalog(config, index, scanned, is_home, away)
    catalog = home
    spans = {name: np.array(span, int) for name, span in home.spans.items()}
    if "val" in away:
        spans[HOME] = spans["val"]
    for split in away:
        if in_groups[split].any():
            groups = _usable_groups(index.groups, in_groups[split])
            site = replace(index, groups=groups, skipped=[])
            other = as_test(config, site, scanned, home.task, in_groups[split])
            other.check_failures(strict=False)
            other = replace(other, warnings=[], skipped=[])
            other = translated(other, home.task, f"the {split} site")
        else:
            other = _given_site(config, split, home)
        size = getattr(config, f"{split}_size")
        spans[split] = len(catalog.rows) + np.sort(np.argsort(other.digests, stable=True)[:size])
        catalog = _joined(catalog, other)
    catalog = _in_order(replace(catalog, away=tuple(away)), spans)
    catalog = with_findings(_without_shared_sources(catalog))
    if away == ["val"] and catalog.spans["test"]:
        catalog.notes.append(
            "The test images are from home. --test-data takes them from elsewhere."
        )
    if "val" in away:
        count = catalog.counts["val"]
        catalog.notes += findings.noise_at_a_site(count, catalog.kind.error_margin(count))
    return catalog


def _is_away(config: DataConfig, split: str) -> bool:
    has_data = getattr(config, f"{split}_data") is not None
    has_groups = bool(getattr(config, f"{split}_groups"))
    if has_data and has_groups:
        raise PBAError(f"Give --{split}-data or --{split}-groups, and not both.")
    return has_data or has_groups


def _in_groups(config: DataConfig, index: Index, split: str) -> np.ndarray:
    numbers = []
    for name in getattr(config, f"{split}_groups"):
        if canonical(name) not in index.group_names:
            hint = "Name a table's column of sites with --group-column."
            if index.group_names:
                hint = suggest(name, index.group_names)
            raise PBAError(f"{flag(split + '_groups')} names {name!r}, which is no group. {hint}")
        numbers.append(index.group_names.index(canonical(name)))
    return np.isin(index.groups, numbers)


def _without_shared_sources(catalog: Catalog) -> Catalog:
    """Leaves out what a site shares with an earlier split. It also finds the sites' own groups."""
    splits = np.full(len(catalog.rows), TRAIN)
    splits[catalog.spans["val"]] = VAL
    splits[catalog.spans["test"]] = TEST

    def strata(chosen: np.ndarray) -> np.ndarray:
        return catalog.task.labels.strata(catalog.targets[chosen])

    by_likeness = None if "independent" in catalog.assumed else strata
    groups, is_shared = separated(catalog.marks, splits, by_likeness)
    warnings = list(catalog.warnings)
    for name, split in (("val", VAL), ("test", TEST)):
        in_split = splits == split
        if (is_shared & in_split).any():
            finding = sharing_in_words(name, is_shared, in_split, catalog.name)
            if leaves_too_few(is_shared, in_split):
                raise Unanswered(
                    f"{finding} Give another site, or --assume independent if they are unrelated."
                )
            warnings.append(f"{finding} They are left out.")
        if name in catalog.away:
            groups[in_split] = _usable_groups(groups[in_split])
    kept = {name: np.array(span, int)[~is_shared[span]] for name, span in catalog.spans.items()}
    return _in_order(replace(catalog, groups=groups, warnings=warnings), kept)


def _home_catalog(
    config: DataConfig, index: Index, scanned: Scan, is_home: np.ndarray, away: list[str]
) -> Catalog:
    """The catalog of the home site. Its validation images stay, to show the error at home."""
    index = replace(index, splits=np.where(is_home, index.splits, TEST).astype(index.splits.dtype))
    if not is_home.all():
        index = replace(index, groups=_usable_groups(index.groups, is_home))
    sizes: dict[str, Any] = {}
    if "val" in away:
        sizes["val_size"] = None
    if "test" in away:
        sizes["test_size"] = 0
    catalog = assembled(config.updated(**sizes), index, scanned, is_home, replaced=away)
    if "val" in away:
        catalog.notes.append(f"{catalog.counts['val']:,} images are held out to score it at home.")
    return catalog


def _usable_groups(groups: np.ndarray, chosen: np.ndarray | slice = slice(None)) -> np.ndarray:
    own = groups[chosen]
    if len(np.unique(own[own != NO_GROUP])) + (own == NO_GROUP).sum() < _FEWEST_GROUPS:
        return np.full_like(groups, NO_GROUP)
    return groups


def _given_site(config: DataConfig, split: str, home: Catalog) -> Catalog:
    try:
        other = _catalog_at(config, getattr(config, f"{split}_data"), home)
        return translated(other, home.task, f"the {split} site")
    except Unanswered:
        raise
    except PBAError as error:
        message = f"--{split}-data: {str(error).rstrip('.')}."
        if split == "val" and os.path.isdir(os.path.expanduser(str(config.val_data))):
            message += " If these images have no labels, give them as --site-images instead."
        raise PBAError(message) from None


def _catalog_at(config: DataConfig, data: Any, home: Catalog) -> Catalog:
    usual = {name: getattr(config, name) for name in settings_for(Role.READING)}
    machine = {name: usual[name] for name in ("data_root", "workers", "cache_gb")}
    own_config, index = open_like(usual, {**machine, "data": data, "task": home.task.as_setting()})
    if isinstance(index.source, Files) != isinstance(home.source, Files):
        raise PBAError("Give the data of all sites as files, or of all as Datasets, and no mix.")
    catalog = as_test(own_config, index, scan_images(own_config, index), home.task)
    catalog.check_failures(config.strict)
    return replace(catalog, warnings=list(index.warnings))


def _joined(catalog: Catalog, other: Catalog) -> Catalog:
    """Appends the other catalog's images, which are in no span yet."""
    other = replace(other, rows=other.rows + len(catalog.source))
    arrays: dict[str, Any] = {
        name: _stacked(getattr(catalog, name), getattr(other, name)) for name in PER_IMAGE
    }
    return replace(
        catalog,
        source=joined(catalog.source, other.source),
        kind=catalog.kind.concatenated(other.kind),
        warnings=catalog.warnings + other.warnings,
        skipped=catalog.skipped + other.skipped,
        all_digests=np.concatenate([catalog.all_digests, other.all_digests]),
        **arrays,
    )


def _stacked(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Concatenates two arrays, with texts padded to the longest."""
    parts = [first, second.astype(first.dtype)]
    if first.ndim == 2:
        width = max(first.shape[1], second.shape[1])
        parts = [np.pad(part, ((0, 0), (0, width - part.shape[1]))) for part in parts]
    return np.concatenate(parts)


def _in_order(catalog: Catalog, indices: dict[str, np.ndarray]) -> Catalog:
    spans = {}
    start = 0
    for name in ("train", HOME, "val", "test"):
        if name in indices:
            spans[name] = range(start, start + len(indices[name]))
            start = spans[name].stop
    order = np.concatenate([indices[name] for name in spans])
    arrays: dict[str, Any] = {name: getattr(catalog, name)[order] for name in PER_IMAGE}
    return replace(catalog, spans=spans, **arrays)
