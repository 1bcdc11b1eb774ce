"""Accuracy of `analyze_study` on the test splits of CDD-CESM and CBIS-DDSM: nipple, pairing and scores."""

import argparse
import pickle
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

import lesioncad
from lesioncad.findings.view_record import DENSITY_CATEGORIES
from lesioncad.imaging.dicom.stacks import group_by
from lesioncad.mammo.breast import find_breast
from lesioncad.mammo.masses.detect import analyze_masses
from lesioncad.mammo.study.examination import Study, StudyView
from lesioncad.mammo.study.landmarks import find_landmarks
from lesioncad.mammo.study.pairing import pair_views
from lesioncad.models.file import read_card
from lesioncad.training.mammo.case_executor import CaseExecutor
from lesioncad.training.mammo.dataset import CaseFiles, find_cases
from lesioncad.training.nipple.prepare import get_label, read_labels


@dataclass
class ViewResult:
    files: CaseFiles
    view: StudyView  # with the masses, and an image of one repeated value
    mass_boxes: list

    def find_hits(self, finding):
        """Return the indices of the annotated masses whose box holds `finding`."""
        x, y, _ = self.view.image.to_ijk(finding.ras) + 0.5
        return [index for index, (x0, y0, x1, y1) in enumerate(self.mass_boxes) if x0 <= x <= x1 and y0 <= y <= y1]


def select_cases(data_directory):
    """Return CDD-CESM's test views, and those of CBIS-DDSM whose breast has both projections."""
    films = [files for files in find_cases(data_directory / "cbis-masses") if files.is_test]
    pairs = [pair for pair in group_by(films, lambda files: files.name.rpartition("_")[0]) if len(pair) == 2]
    return [*(files for files in find_cases(data_directory / "cdd-cesm") if files.is_test), *chain(*pairs)]


def analyze_case(files, cache_directory=None):
    """Run `analyze_view` without the calcifications, on which no figure here depends."""
    cache_path = cache_directory and cache_directory / f"{files.dataset}-{files.image_path.stem}.pickle"
    if not (cache_path and cache_path.exists()):
        case = files.read_case()
        image, breast = case.image, find_breast(case.image)
        masses, assessment = analyze_masses(image, breast)
        probabilities = tuple(assessment.density_probabilities.tolist())
        record = replace(
            find_landmarks(image, breast), suspicion=assessment.suspicion, density_probabilities=probabilities
        )
        boxes = [mass.box for mass in case.select_lesions("mass")]
        result = files, (image.array.shape, image.ijk_to_ras, image.source), masses, record, boxes
        if cache_path:
            cache_path.write_bytes(pickle.dumps(result))
        return result
    return pickle.loads(cache_path.read_bytes())


def create_result(files, geometry, masses, record, boxes):
    shape, matrix, source = geometry
    return ViewResult(
        files, StudyView(lesioncad.Image(np.broadcast_to(0, shape), matrix, source), masses, record), boxes
    )


def print_nipple_errors(results):
    labels, errors = read_labels(), []
    for result in results:
        if label := get_label(labels, result.files):
            errors.append(np.linalg.norm(result.view.nipple - result.view.image.to_ras([*label, 0])))
    print(f"Nipple within 5 mm: {sum(np.less_equal(errors, 5))} of {len(errors)}, median {np.median(errors):.1f} mm")


def print_pairing(patients, threshold):
    """Count breasts with one annotated mass in each of two views: no data set says which of several correspond."""
    is_paired, is_linked_wrongly = [], []
    for results in patients:
        views = [result.view for result in results]
        study = pair_views(
            [replace(view, findings=[item for item in view.findings if item.score >= threshold]) for view in views]
        )
        for breast in group_by(zip(results, study.views, strict=True), lambda pair: pair[1].side):
            if len(breast) == 2 and all(len(result.mass_boxes) == 1 for result, _ in breast):
                first, second = (
                    {item.id for item in view.findings if result.find_hits(item)} for result, view in breast
                )
                linked_ids = set.intersection(*({item.id for item in view.findings} for _, view in breast))
                if first and second:
                    is_paired.append(bool(first & second))
                elif first or second:
                    is_linked_wrongly.append(bool((first | second) & linked_ids))
    print(f"  Detected in both views and paired rightly: {sum(is_paired)} of {len(is_paired)}")
    print(f"  Detected in one view and linked to something else: {sum(is_linked_wrongly)} of {len(is_linked_wrongly)}")


def print_breast_scores(patients):
    labels, scores, densities, dense_probabilities = [], [], [], []
    for results in patients:
        study = Study([result.view for result in results])
        for side, score in study.breast_scores.items():
            pathologies = {result.files.image_row["pathology"] for result in results if result.view.side == side}
            if "malignant" in pathologies or pathologies == {"normal"}:
                labels.append("malignant" in pathologies)
                scores.append(score)
        # The denser breast decides, as in BI-RADS.
        if known := [result.files.density for result in results if result.files.density is not None]:
            densities.append((max(known), DENSITY_CATEGORIES.index(study.density)))
            dense_probabilities.append(np.mean([sum(view.record.density_probabilities[2:]) for view in study.views]))
    print(f"Breast score: AUC {roc_auc_score(labels, scores):.3f}, {sum(labels)} malignant of {len(labels)} breasts")
    expected, actual = np.transpose(densities)
    print(
        f"Dense or not agrees in {sum((expected >= 2) == (actual >= 2))} of {len(expected)} studies "
        f"({sum(expected >= 2)} are dense), and the category in {sum(expected == actual)}; "
        f"balanced accuracy {balanced_accuracy_score(expected >= 2, actual >= 2):.3f}, "
        f"AUC {roc_auc_score(expected >= 2, dense_probabilities):.3f}"
    )


def print_metrics(results):
    threshold, patients = read_card("masses").threshold, group_by(results, lambda result: result.files.patient)
    print_nipple_errors(results)
    print_breast_scores([members for members in patients if members[0].files.dataset == "cdd-cesm"])
    for datasets in (["cdd-cesm"], ["cbis-masses"], ["cdd-cesm", "cbis-masses"]):
        if selected := [members for members in patients if members[0].files.dataset in datasets]:
            print(" and ".join(datasets))
            print_pairing(selected, threshold)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m Testing.benchmarks.mammo_study", description=__doc__)
    parser.add_argument("data_directory", type=Path, help="contains cdd-cesm and cbis-masses")
    parser.add_argument("--cache", type=Path, help="an existing directory, to resume a run with the same models")
    parser.add_argument("--workers", type=int)
    arguments = parser.parse_args()
    analyze = partial(analyze_case, cache_directory=arguments.cache)
    outputs = CaseExecutor(arguments.workers).map_cases(analyze, select_cases(arguments.data_directory), "Analysing")
    print_metrics([create_result(*output) for output in outputs])
