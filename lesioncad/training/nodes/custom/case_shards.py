"""The cached shard of each case, and shard directories assembled from them."""

import errno
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from shutil import copyfile

import numpy as np

import lesioncad
from lesioncad.errors import InputError
from lesioncad.imaging.case_discovery import redact_directories
from lesioncad.imaging.image import Image
from lesioncad.models.file import read_card
from lesioncad.nodes.localizer import create_search_region
from lesioncad.training.executor import JobExecutor
from lesioncad.training.nodes.data.conversion import Annotation, convert_points, convert_scan
from lesioncad.training.nodes.data.shard_format import (
    PointKind,
    get_scan_path,
    read_points,
    read_scan_shard,
    write_points,
    write_scan_shard,
)
from lesioncad.training.nodes.datasets.case import CaseOptions, CaseSource, compute_cache_key, load_case
from lesioncad.training.nodes.matching import ENLARGED_MM
from lesioncad.training.shards import read_shard_metadata

_CONTEXT_MM = 25
_DEFAULT_SHORT_AXIS_MM = 14  # the median in NIH CT Lymph Nodes


@dataclass(frozen=True, eq=False)
class PreparedCase:
    source: CaseSource
    shard_path: Path
    rows: np.ndarray  # of `write_points`
    is_fully_annotated: bool

    @property
    def node_count(self) -> int:
        return int((self.rows[:, 4] == PointKind.NODE).sum())

    @property
    def has_enlarged_node(self) -> bool:
        return bool(((self.rows[:, 4] == PointKind.NODE) & (self.rows[:, 3] >= ENLARGED_MM)).any())


def map_cases[Result](
    description: str,
    function: Callable[[CaseSource], Result],
    sources: Sequence[CaseSource],
    options: CaseOptions,
    executor: JobExecutor,
) -> tuple[list[Result], dict[str, str]]:
    """Return `function(source)` of the usable cases, and the reason for each skipped case by its name."""
    results, skipped = [], {}
    for source, outcome in zip(sources, executor.collect_outcomes(description, function, sources), strict=True):
        if isinstance(outcome, OSError) and outcome.errno == errno.ENOSPC:
            raise outcome
        if isinstance(outcome, Exception):
            skipped[source.name] = redact_directories(str(outcome), options.cache_directory) or type(outcome).__name__
        else:
            results.append(outcome)
    return results, skipped


def create_no_nodes_error(skipped: dict[str, str]) -> InputError:
    reasons = "".join(f"\n{name}: {reason}" for name, reason in list(skipped.items())[:5])
    return InputError(f"No usable case has a marked node. Check the data set's layout.{reasons}")


def prepare_cases(
    sources: Sequence[CaseSource], options: CaseOptions, executor: JobExecutor
) -> tuple[list[PreparedCase], dict[str, str]]:
    """Write the shards that the cache lacks. Returns the usable cases, and the reason for each skipped one."""
    cases, skipped = map_cases("Reading the scans", partial(_prepare_case, options), sources, options, executor)
    if not any(case.node_count or options.variant_count for case in cases):
        raise create_no_nodes_error(skipped)
    return cases, skipped


def assemble_shards(shard_directory: Path, train: Sequence[PreparedCase], validation: Sequence[PreparedCase]) -> None:
    """Create a shard directory with the two splits, unless it is complete."""
    if (shard_directory / "points.npz").exists():
        return
    (shard_directory / "scans").mkdir(parents=True, exist_ok=True)
    for case in train:
        copyfile(case.shard_path, get_scan_path(shard_directory, case.shard_path.stem))
    for case in validation:
        shard = read_scan_shard(case.shard_path)
        write_scan_shard(shard_directory, replace(shard, metadata=shard.metadata | {"split": "validation"}))
    write_points(shard_directory, {case.shard_path.stem: case.rows for case in (*train, *validation)})


def _prepare_case(options: CaseOptions, source: CaseSource) -> PreparedCase:
    key = compute_cache_key(source.fingerprint, options.region, options.variant_count > 0)
    directory = options.cache_directory / "cases" / key
    if not (directory / "points.npz").exists():  # written last
        case = load_case(source, options)
        scan = case.to_labeled_scan(key, source.patient_hash)
        annotations = [*scan.annotations, *_find_unannotated_nodes(case.ct, case.region)]
        scan = replace(
            scan,
            ct=_crop_slices(case.ct, case.region, scan.annotations),
            annotations=annotations,
            is_fully_annotated=case.is_fully_annotated or not case.is_annotated,
        )
        shard = convert_scan(scan)
        write_scan_shard(directory, shard)
        rows = convert_points(annotations, np.array(shard.metadata["ijk_to_ras"]))
        write_points(directory, {key: np.nan_to_num(rows, nan=_DEFAULT_SHORT_AXIS_MM)})
    path = get_scan_path(directory, key)
    return PreparedCase(source, path, read_points(directory)[key], read_shard_metadata(path)["is_fully_annotated"])


def _find_unannotated_nodes(ct: Image, region: str) -> list[Annotation]:
    """Return the shipped model's detections outside `region` as ignored annotations, since they may be nodes.

    Raises InputError for a scan that Detect rejects.
    """
    findings = lesioncad.detect_nodes(ct, read_card("nodes").threshold / 2)
    is_annotated = create_search_region(ct, region).contains(np.reshape([finding.ras for finding in findings], (-1, 3)))
    return [
        Annotation(PointKind.IGNORED, np.array(finding.ras), finding.long_axis_mm)
        for finding, is_inside in zip(findings, is_annotated, strict=True)
        if not is_inside
    ]


def _crop_slices(ct: Image, region: str, annotations: Sequence[Annotation]) -> Image:
    """Keep the whole slices that show `region` or an annotation."""
    search, canonical = create_search_region(ct, region), ct.to_canonical()
    points = np.vstack([search.low, search.high, *(annotation.ras for annotation in annotations)])
    slices, _, _ = canonical.compute_bounding_box([points.min(0) - _CONTEXT_MM, points.max(0) + _CONTEXT_MM])
    return canonical.crop((slices, slice(None), slice(None)))
