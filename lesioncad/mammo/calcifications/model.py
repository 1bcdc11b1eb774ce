"""A calcification model, ready to run."""

from dataclasses import dataclass

from lesioncad.atomic_write import StrPath
from lesioncad.kernels import get_thread_count
from lesioncad.mammo.calcifications.candidate_pipeline.detector import CandidateDetector
from lesioncad.mammo.calcifications.regions import RegionDetector
from lesioncad.models.card import ModelCard
from lesioncad.models.file import ModelFile, load_model
from lesioncad.models.network import load_network


@dataclass(frozen=True, eq=False)
class CalcificationModel:
    card: ModelCard
    detector: RegionDetector | CandidateDetector

    @classmethod
    def from_file(cls, file: ModelFile) -> "CalcificationModel":
        has_regions = "regions" in file.manifest.networks
        return cls(file.card, _create_region_detector(file) if has_regions else CandidateDetector.from_file(file))


def _create_region_detector(file: ModelFile) -> RegionDetector:
    spec, network = file.manifest.networks["regions"], load_network(file, "regions", get_thread_count())
    settings = {**spec.normalization, **spec.parameters, **file.manifest.thresholds, **file.manifest.parameters}
    return RegionDetector(network, spec.spacing_mm[0], **settings)


def load_calcification_model(path: StrPath | None) -> CalcificationModel:
    return load_model("calcifications", path, CalcificationModel.from_file)
