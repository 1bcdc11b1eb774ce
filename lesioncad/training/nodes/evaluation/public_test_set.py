"""Evaluation on the test patients of the shipped model's data directory."""

import csv
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, NotRequired, TypedDict
from zlib import crc32

import numpy as np

import lesioncad
from lesioncad.errors import InputError
from lesioncad.findings.finding import Finding
from lesioncad.findings.measurement import measure_mask
from lesioncad.imaging.image import Image
from lesioncad.imaging.masks import compute_overlap_mm3
from lesioncad.models.file import read_card
from lesioncad.training import froc
from lesioncad.training.config import TrainingConfig
from lesioncad.training.executor import JobExecutor
from lesioncad.training.nodes.data.conversion import Annotation, LabeledScan, convert_scan
from lesioncad.training.nodes.data.public_scans import PublicScan, list_public_scans, read_point_labels
from lesioncad.training.nodes.data.shard_format import PointKind
from lesioncad.training.nodes.evaluation.metrics import (
    FALSE_POSITIVE_RATES,
    compute_metrics,
    list_nodes,
    summarize_prompts,
    to_froc_inputs,
)
from lesioncad.training.nodes.evaluation.overlays import write_overlay
from lesioncad.training.nodes.evaluation.prompts import rasterize_masks, record_prompts
from lesioncad.training.nodes.evaluation.records import PromptRecord, ScanRecord, create_scan_record, record_findings
from lesioncad.training.nodes.evaluation.report import EvaluationResult, write_froc_plots, write_metrics
from lesioncad.training.nodes.evaluation.simulated_scans import create_deformed_variant
from lesioncad.training.nodes.matching import is_enlarged_node

TEST_LABELS_PATH = Path(__file__).parents[1] / "test_labels.csv"
_MIN_NODULE_LONG_AXIS_MM = 5.5  # rounds to 6 mm


class PublicScanRecord(TypedDict):
    """`expert` needs expert masks of some nodes, and `overlap` of all."""

    name: str
    model_labeled: ScanRecord
    simulated: ScanRecord
    expert: NotRequired[ScanRecord]
    overlap: NotRequired[dict[str, float]]
    nodules: list[PromptRecord]
    rejections: list[str]  # the messages of `detect_nodes`, each of which counts as a run without findings


@dataclass(frozen=True)
class PublicScanEvaluator:
    model: Path | None
    threshold: float
    overlay_directory: Path
    methods: tuple[Literal["full", "paper"], ...] = ("full",)
    labels_path: Path = TEST_LABELS_PATH

    def __call__(self, scan: PublicScan) -> PublicScanRecord:
        """Run each method once on `scan` and once on a variant with simulated nodes."""
        ct, rejections = scan.read_ct(), list[str]()
        findings = self._detect_nodes(ct, rejections)
        nodes, nodules = scan.read_masks(PointKind.NODE), scan.read_masks(PointKind.LESION)
        annotations = [
            *read_point_labels(self.labels_path)[scan.name],
            *(node._replace(kind=PointKind.IGNORED) for node in nodes),
        ]
        labeled = LabeledScan(scan.name, scan.patient, scan.split, ct, annotations)
        variant, groups = create_deformed_variant(labeled, convert_scan(labeled), crc32(scan.name.encode()))
        record = PublicScanRecord(
            name=scan.name,
            model_labeled=self._record_scan(labeled, findings, "model-labelled", self._read_stations(scan.name)),
            simulated=self._record_scan(variant, self._detect_nodes(variant.ct, rejections), "simulated", groups),
            nodules=[record_prompts(ct, nodule, self.model) for nodule in nodules if _is_measured_nodule(ct, nodule)],
            rejections=rejections,
        )
        if nodes:
            # False positives are counted against the model-labelled list, which covers the whole scan.
            outlined = replace(labeled, annotations=nodes, is_fully_annotated=False)
            record["expert"] = self._record_scan(outlined, findings, "expert")
            record["expert"]["prompts"] = [
                record_prompts(ct, node, self.model) for node in filter(is_enlarged_node, nodes)
            ]
            if scan.labels == "nodes, all":
                shown_findings = [finding for finding in findings["full"] if finding.score >= self.threshold]
                record["overlap"] = compute_overlap(ct, [node.mask for node in nodes if node.mask], shown_findings)
        return record

    def _detect_nodes(self, ct: Image, rejections: list[str]) -> dict[str, list[Finding]]:
        try:
            return {method: lesioncad.detect_nodes(ct, 0, model=self.model, method=method) for method in self.methods}
        except InputError as error:
            rejections.append(str(error))
            return {method: [] for method in self.methods}

    def _record_scan(
        self, scan: LabeledScan, findings: dict[str, list[Finding]], reference_name: str, groups: Sequence[str] = ()
    ) -> ScanRecord:
        overlay_path = self.overlay_directory / f"{reference_name}-{scan.name}.png"
        write_overlay(overlay_path, scan, findings["full"], self.threshold)
        return create_scan_record(
            scan, {method: record_findings(scan, findings[method], groups) for method in findings}
        )

    def _read_stations(self, name: str) -> list[str]:
        with self.labels_path.open(newline="", encoding="utf-8") as file:
            return [row.get("station", "") for row in csv.DictReader(file) if row["series"] == name]


def evaluate_test_patients(
    config: TrainingConfig,
    data_directory: Path,
    output_directory: Path,
    model: Path | None,
    has_paper_method: bool,
    executor: JobExecutor,
) -> EvaluationResult:
    """Measure `model` on the test series that `TEST_LABELS_PATH` lists, one for each patient."""
    card = read_card("nodes", model)
    evaluator = PublicScanEvaluator(model, card.threshold, output_directory / "overlays")
    evaluator = replace(evaluator, methods=("full", "paper")) if has_paper_method else evaluator
    records = executor.map("Evaluating the test scans", evaluator, list_test_scans(config, data_directory))
    return write_test_report(output_directory, records, card.name, card.threshold)


def list_test_scans(config: TrainingConfig, data_directory: Path) -> list[PublicScan]:
    labeled_names = read_point_labels(TEST_LABELS_PATH)
    scans = list_public_scans(config, data_directory)
    return [scan for scan in scans if scan.split == "test" and scan.name in labeled_names]


def compute_overlap(ct: Image, reference_masks: list[Image], findings: Sequence[Finding]) -> dict[str, float]:
    """Compare the union of `findings` with that of `reference_masks`, which outline all nodes of the mediastinum.

    `dice` omits the findings in other regions that touch no reference mask. `whole_scan_dice` includes them.
    """
    mediastinal_findings = [
        finding
        for finding in findings
        if finding.region == "mediastinum"
        or any(compute_overlap_mm3(mask, finding.outline) for mask in reference_masks)
    ]
    expected = rasterize_masks(reference_masks, ct)
    expected_count, metrics = np.count_nonzero(expected), {}
    for key, selected in (("dice", mediastinal_findings), ("whole_scan_dice", findings)):
        predicted = rasterize_masks([finding.outline for finding in selected], ct)
        shared_count = np.count_nonzero(predicted[expected])
        metrics[key] = 2 * shared_count / (expected_count + np.count_nonzero(predicted))
        metrics["covered_fraction"] = shared_count / expected_count
    return {key: round(float(value), 3) for key, value in metrics.items()}


def write_test_report(
    output_directory: Path, records: Sequence[PublicScanRecord], model_name: str, threshold: float
) -> EvaluationResult:
    labeled, simulated = [record["model_labeled"] for record in records], [record["simulated"] for record in records]
    metrics: dict[str, Any] = {}
    if expert := [record["expert"] for record in records if "expert" in record]:
        overlaps = {record["name"]: record["overlap"] for record in records if "overlap" in record}
        metrics["expert-outlined nodes"] = compute_metrics(expert, threshold) | {"overlap": overlaps}
    # One patient with extensive disease can dominate the list.
    largest = max(records, key=lambda record: len(list_nodes([record["model_labeled"]])))
    others = [record["model_labeled"] for record in records if record is not largest]
    for name, scans in (("model-labelled nodes", labeled), (f"model-labelled nodes without {largest['name']}", others)):
        if scans:
            metrics[name] = compute_metrics(scans, threshold) | {"stations": _compare_stations(scans)}
    metrics["simulated nodes"] = compute_metrics(simulated, threshold) | _summarize_groups(simulated)
    if nodules := [(record["model_labeled"]["patient"], prompt) for record in records for prompt in record["nodules"]]:
        metrics["lung nodules"] = {"click": summarize_prompts(nodules)}
    result = EvaluationResult(metrics)
    rejection_count = sum(len(record["rejections"]) for record in records)
    output_directory.mkdir(parents=True, exist_ok=True)
    subject = {"model": model_name, "split": "test", "threshold": threshold, "rejected_scans": rejection_count}
    write_metrics(output_directory, result, subject)
    write_froc_plots(output_directory, {"real": labeled, "grown": simulated})
    return result


def _is_measured_nodule(ct: Image, nodule: Annotation) -> bool:
    return nodule.mask is not None and measure_mask(ct, nodule.mask).long_axis_mm >= _MIN_NODULE_LONG_AXIS_MM


def _compare_stations(records: Sequence[ScanRecord]) -> dict[str, int]:
    """Count the labeled nodes that have a candidate at any score, and those whose candidate suggests their station."""
    nodes = [node for node in list_nodes(records) if node["group"] and node["score"] > froc.MISSED]
    return {"compared": len(nodes), "agreeing": sum(node["group"] == node["suggested_station"] for node in nodes)}


def _summarize_groups(records: Sequence[ScanRecord]) -> dict[str, Any]:
    def summarize_group(group: str) -> dict[str, Any]:
        scans = to_froc_inputs(records, "full", lambda node: node["group"] == group)
        node_count = sum(len(scan.lesion_scores) for scan in scans)
        return {"nodes": node_count, "sensitivity": froc.summarize_sensitivity(scans, FALSE_POSITIVE_RATES)}

    groups = sorted({node["group"] for node in list_nodes(records)})
    return {"sensitivity_by_group": {group: summarize_group(group) for group in groups}}
