"""Robustness of detection to vendor-like image processing, on every third validation image of CMMD.

python -m Testing.benchmarks.mammo_robustness DATA
"""

import sys
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from scipy import ndimage as ndi
from scipy.special import expit

from lesioncad.training.mammo.case_executor import CaseExecutor
from lesioncad.training.mammo.dataset import CaseFiles, find_cases, split_by_patient
from Testing.benchmarks.mammo_digital import evaluate_case, print_metrics


def sharpen_image(intensity, pixels_per_mm):
    return 0.9 * (intensity + 1.5 * (intensity - ndi.gaussian_filter(intensity, pixels_per_mm)))


def equalize_periphery(intensity, pixels_per_mm):
    """Subtract three quarters of the local mean from `intensity` (0 to 1), as peripheral equalization does."""
    # Dark fat is tissue too: left at 0, it would become black speckle, which no equalization makes.
    tissue = ndi.binary_fill_holes(np.pad(ndi.gaussian_filter(intensity, pixels_per_mm) > 0.02, 1, "edge"))[1:-1, 1:-1]
    level, weight = (ndi.gaussian_filter(values, 8 * pixels_per_mm) for values in (intensity, tissue * 1.0))
    return tissue * (0.38 + 1.2 * (intensity - 0.75 * level / (weight + 1e-3)))


PERTURBATIONS = {
    "unchanged": lambda intensity, _: intensity,
    "gamma 0.4": lambda intensity, _: intensity**0.4,
    "gamma 2.5": lambda intensity, _: intensity**2.5,
    "a steep sigmoid window": lambda intensity, _: expit(10 * (intensity - 0.5)),
    "sharpened": sharpen_image,
    "flattened": equalize_periphery,
}


@dataclass(frozen=True)
class PerturbedCase(CaseFiles):
    perturbation: str = ""

    def read_case(self):
        case = super().read_case()
        intensity = PERTURBATIONS[self.perturbation](case.image.array[0] / 255, 1 / case.image.spacing[1::-1])
        return replace(case, image=case.image.with_array(np.round(4095 * intensity.clip(0, 1)).astype(np.uint16)[None]))


def main(data_directory, *perturbations):
    _, cases = split_by_patient(find_cases(data_directory / "cmmd"), {"cmmd": 13})
    for perturbation in perturbations or PERTURBATIONS:
        perturbed_cases = [PerturbedCase(**vars(case), perturbation=perturbation) for case in cases[::3]]
        evaluate = partial(evaluate_case, tasks=["masses", "calcifications"])
        print(perturbation, flush=True)
        print_metrics(CaseExecutor().map_cases(evaluate, perturbed_cases, perturbation))


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
