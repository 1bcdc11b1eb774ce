"""Evaluation on users' data sets."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from zlib import crc32

import lesioncad
from lesioncad.atomic_write import write_atomically
from lesioncad.models.file import get_shipped_model_path, read_card
from lesioncad.models.random_forest import RandomForest
from lesioncad.nodes.localizer import create_search_region
from lesioncad.nodes.paper.view_classifier import ViewClassifier
from lesioncad.training.nodes.data.conversion import Annotation, LabeledScan, convert_scan
from lesioncad.training.nodes.data.shard_format import PointKind
from lesioncad.training.nodes.datasets.case import CaseOptions, CaseSource, compute_cache_key, load_case
from lesioncad.training.nodes.evaluation.overlays import write_overlay
from lesioncad.training.nodes.evaluation.prompts import record_prompts
from lesioncad.training.nodes.evaluation.records import ScanRecord, create_scan_record, record_findings, record_points
from lesioncad.training.nodes.evaluation.simulated_scans import create_blended_variant, create_deformed_variant
from lesioncad.training.nodes.paper.comparisons import score_settings

_DEFORMED_PER_BLENDED_VARIANT = 4

RecordsByOrigin = dict[str, list[ScanRecord]]
"""The keys are those of `ORIGIN_NAMES`."""


@dataclass(frozen=True)
class CaseEvaluator:
    model: Path | None
    options: CaseOptions
    paper_settings: tuple[RandomForest, dict[str, ViewClassifier]] | None = None  # the arguments of `score_settings`
    overlay_directory: Path | None = None

    def __call__(self, source: CaseSource) -> RecordsByOrigin:
        """Measure the case and its simulated variants, or read the result from the cache."""
        options, model_checksum = self.options, crc32((self.model or get_shipped_model_path("nodes")).read_bytes())
        settings = options.region, options.variant_count, options.seed, self.paper_settings is not None
        key = compute_cache_key(source.fingerprint, model_checksum, *settings)
        path = options.cache_directory / "records" / f"{key}.json"
        if path.exists() and self.overlay_directory is None:
            return json.loads(path.read_bytes())
        case = load_case(source, options)
        scan = case.to_labeled_scan(key, source.patient_hash)
        records = defaultdict[str, list[ScanRecord]](list)
        if case.is_annotated:
            # A click that is measured against the model's own mask would overstate the Dice.
            clicked = [node.to_annotation() for node in case.nodes if not node.is_model_mask]
            records["real"].append(self._record_scan(scan, case.region, clicked, source.name))
        background = replace(scan, is_fully_annotated=case.is_fully_annotated or not case.is_annotated)
        for origin, variant in self._create_variants(background, case.region, source.name):
            name = f"{source.name}-{origin}-{len(records[origin]) + 1}"
            records[origin].append(self._record_scan(variant, case.region, variant.annotations, name))
        path.parent.mkdir(parents=True, exist_ok=True)
        with write_atomically(path) as temporary_path:
            temporary_path.write_text(json.dumps(records), encoding="utf-8")
        return dict(records)

    def _create_variants(self, scan: LabeledScan, region: str, name: str) -> Iterator[tuple[str, LabeledScan]]:
        seeds = [crc32(ascii((name, self.options.seed, index)).encode()) for index in range(self.options.variant_count)]
        if seeds:
            shard = convert_scan(scan)
            for seed in seeds:
                yield "grown", create_deformed_variant(scan, shard, seed, region)[0]
        for seed in seeds[: len(seeds) // _DEFORMED_PER_BLENDED_VARIANT]:
            yield "pasted", create_blended_variant(scan, seed, region)

    def _record_scan(self, scan: LabeledScan, region: str, clicked: Sequence[Annotation], name: str) -> ScanRecord:
        findings = {
            method: lesioncad.detect_nodes(scan.ct, 0, region=region, model=self.model, method=method)
            for method in ("full", "paper")
        }
        detections = {method: record_findings(scan, findings[method]) for method in findings}
        if self.paper_settings:
            ras, scores = score_settings(*self.paper_settings, scan.ct, create_search_region(scan.ct, region))
            detections |= {setting: record_points(scan, ras, scores[setting]) for setting in scores}
        if self.overlay_directory:
            path = self.overlay_directory / f"{name.replace('/', '-')}.png"
            write_overlay(path, scan, findings["full"], read_card("nodes", self.model).threshold)
        nodes = [node for node in clicked if node.kind == PointKind.NODE and node.mask is not None]
        return create_scan_record(
            scan, detections, [record_prompts(scan.ct, node, self.model) for node in nodes], region
        )


def merge_records(cases: Sequence[Mapping[str, list[ScanRecord]]]) -> RecordsByOrigin:
    """Concatenate the records of `cases`, without the origins that have no node."""
    merged = defaultdict[str, list[ScanRecord]](list)
    for case in cases:
        for origin, records in case.items():
            merged[origin] += records
    return {
        origin: records
        for origin, records in merged.items()
        if any(record["detections"]["full"]["nodes"] or record["prompts"] for record in records)
    }
