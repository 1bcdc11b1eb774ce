"""Prints the accuracy tables of docs/chaotic-maps.md and docs/calcifications.md."""

import argparse
from pathlib import Path

import numpy as np

import lesioncad
from lesioncad.mammo.scores import joined_card
from lesioncad.training import froc
from Testing.benchmarks import mammo_ground_truth as truth
from Testing.benchmarks import mammo_paper


def print_paper_tables(data_directory):
    for evaluate in (
        mammo_paper.evaluate_small_masses,
        mammo_paper.evaluate_large_masses,
        mammo_paper.evaluate_calcifications_and_normals,
    ):
        chaos, distance = evaluate(data_directory, "chaos"), evaluate(data_directory, "distance")
        title = evaluate.__name__.removeprefix("evaluate_").replace("_", " ")
        print(f"\n| {title} | Chaotic maps | Distance |\n|---|---|---|")
        for row in chaos:
            print(f"| {row} | {chaos[row]} | {distance[row]} |")


def print_calcification_metrics(data_directory):
    """Evaluate the calcification model on annotated clusters, and count the detections on normal images."""
    threshold, kinds_on_normal_images = joined_card().threshold, []
    for name, cases in (
        ("mini-MIAS", truth.load_mias_cases(data_directory)),
        ("CBIS-DDSM", truth.load_cbis_cluster_cases(data_directory)),
    ):
        detections = []
        for case in cases:
            findings = lesioncad.detect_breast_lesions(case.image, 0)
            detections.append(
                case.match_detections(
                    [finding for finding in findings if finding.kind == "calcifications"], case.cluster_boxes
                )
            )
            if case.is_normal:
                kinds_on_normal_images.append([finding.kind for finding in findings if finding.score >= threshold])
        scores = np.concatenate([image.lesion_scores for image in detections])
        false_positive_rate = np.mean([sum(score >= threshold for score in image.false_scores) for image in detections])
        print(f"\n{name}: {len(detections)} images, clusters scoring {scores.round(2)}")
        print(f"By false positives per image: {froc.summarize_sensitivity(detections, [0.25, 0.5, 1, 2])}")
        print(f"At the default of {threshold:.2f}: {sum(scores >= threshold)} found")
        print(f"False positives per image at the default: {false_positive_rate:.2f}")
    for kind in ("mass", "calcifications"):
        count = sum(kinds.count(kind) for kinds in kinds_on_normal_images)
        print(f"Detections of kind {kind} on {len(kinds_on_normal_images)} normal images: {count}")


if __name__ == "__main__":
    tables = {"paper": print_paper_tables, "clusters": print_calcification_metrics}
    parser = argparse.ArgumentParser(prog="python -m Testing.benchmarks.mammo_accuracy", description=__doc__)
    parser.add_argument("table", choices=tables)
    parser.add_argument("data_directory", type=Path, help="contains mini-mias, cbis-masses and cbis-calcifications")
    arguments = parser.parse_args()
    tables[arguments.table](arguments.data_directory)
