"""The stages as one detector."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from lesioncad.imaging.image import Image
from lesioncad.mammo.breast import Breast
from lesioncad.mammo.calcifications.candidate_pipeline.candidates import classify_candidates, find_candidates
from lesioncad.mammo.calcifications.candidate_pipeline.clustering import ClusteringParameters, cluster_candidates
from lesioncad.mammo.calcifications.candidate_pipeline.contrast import ContrastParameters, measure_contrast
from lesioncad.mammo.calcifications.candidate_pipeline.region_growing import RegionParameters, grow_regions
from lesioncad.mammo.calcifications.cluster import Cluster
from lesioncad.models.file import ModelFile
from lesioncad.models.network import Network, load_network


@dataclass(frozen=True, eq=False)
class CandidateDetector:
    classifier: Network
    patch_size: int
    contrast: ContrastParameters
    candidate_limits: Mapping[str, Any]  # the keyword arguments of `find_candidates`
    clustering: ClusteringParameters
    regions: RegionParameters | None  # None in a model of format 4

    @classmethod
    def from_file(cls, file: ModelFile) -> "CandidateDetector":
        spec, parameters = file.manifest.networks["candidate_classifier"], file.manifest.parameters
        return cls(
            load_network(file, "candidate_classifier"),
            spec.inputs["patches"][-1] or 0,
            ContrastParameters(spec.spacing_mm[0], parameters["min_depth_mm"], **spec.normalization),
            spec.parameters,
            ClusteringParameters(**parameters["clustering"]),
            RegionParameters(**parameters["regions"]) if "regions" in parameters else None,
        )

    def find_clusters(self, mammogram: Image, breast: Breast) -> tuple[np.ndarray, list[Cluster]]:
        """Return the IJK-to-RAS matrix of the resampled image, and the clusters in it."""
        contrast = measure_contrast(mammogram, breast, self.contrast)
        candidates = find_candidates(contrast, **self.candidate_limits)
        source_pixel_mm = mammogram.spacing[:2].max()
        probabilities = classify_candidates(contrast, candidates, source_pixel_mm, self.classifier, self.patch_size)
        clusters = cluster_candidates(contrast, candidates, probabilities, self.clustering)
        if self.regions:
            clusters = grow_regions(clusters, candidates, probabilities, contrast.pixel_mm, self.regions)
        return contrast.image.ijk_to_ras, clusters
