"""The `Detector` protocol, and its implementations for lymph nodes and for mammograms.

Slicer's process creates detectors and submits their methods to the worker, so they are picklable and import the
analysis only when it runs.
"""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal, Protocol

from numpy.typing import ArrayLike

import lesioncad
from lesioncad.atomic_write import StrPath
from lesioncad.errors import InputError
from lesioncad.findings.finding import Finding
from lesioncad.findings.stored_fields import store_as
from lesioncad.findings.view_record import ViewRecord
from lesioncad.imaging.case_discovery import InputCase, find_cts, find_mammograms
from lesioncad.imaging.image import Image, Modality
from lesioncad.lazy_function import LazyFunction
from lesioncad.mammo.pixel_sizes import find_listed_pixel_size
from lesioncad.mammo.scores import format_calcification_note, joined_card
from lesioncad.mammo.tile_clustering import TileClustering
from lesioncad.models.card import ModelCard
from lesioncad.models.file import read_card
from lesioncad.progress import ProgressCallback, ignore_progress

_warm_up_nodes = LazyFunction("lesioncad.nodes.warm_up:warm_up")
_preload_scan = LazyFunction("lesioncad.nodes.warm_up:preload_scan")
_describe_search = LazyFunction("lesioncad.nodes.detect:describe_search")
_analyze_view = LazyFunction("lesioncad.mammo.study.analysis:analyze_view")
_warm_up_mammo = LazyFunction("lesioncad.mammo.warm_up:warm_up")


@dataclass(frozen=True)
class ClusterMap:
    clustering: TileClustering
    theta: float  # the threshold at which the hierarchy is cut


class Detector(Protocol):
    """One analysis with its options. Implementations are frozen dataclasses, whose stored fields are the settings."""

    modality: ClassVar[Modality]

    @property
    def model(self) -> StrPath | None:
        """The model file, or None for the shipped model."""

    @property
    def method(self) -> str: ...

    @property
    def uses_model(self) -> bool:
        """Whether a trained model takes part in `detect`."""

    @property
    def search_region(self) -> str:
        """The region to which `detect` is confined, or an empty string."""

    def find_cases(self, path: Path) -> list[InputCase]:
        """Return the cases in the file or directory tree at `path`."""

    def read_image(self, case: InputCase) -> Image: ...

    def read_sidecar_values(self, case: InputCase) -> object:
        """Return the values that `read_image` takes from files other than the case's own."""

    def read_card(self) -> ModelCard: ...

    @staticmethod
    def warm_up(progress: ProgressCallback = ignore_progress) -> None:
        """Import the analysis, compile its kernels and load the shipped models."""

    def preload(self, image: Image) -> None:
        """Fill the per-image caches, so that the first `segment_point` on `image` is fast."""

    def detect(
        self, image: Image, min_score: float | None = None, *, progress: ProgressCallback = ..., **options: Any
    ) -> list[Finding]:
        """Return findings by descending score. `options` go to the analysis, and override the detector's own."""

    def segment_point(self, image: Image, ras: ArrayLike) -> Finding | None:
        """Return the lesion at the position `ras` in mm, or None if there is none."""

    def compute_cluster_map(self, image: Image) -> ClusterMap | None:
        """Return the tile clusters of `image`, or None if the analysis has none."""

    def format_notes(self, image: Image) -> list[str]:
        """Return sentences on the limits of `detect` on `image`, such as what it does not search."""


@dataclass(frozen=True)
class NodeDetector:
    modality: ClassVar[Modality] = "CT"

    model: StrPath | None = None  # not stored: a path can identify a patient
    method: str = store_as("method", "full")
    region: str = store_as("region", "auto")
    series: str | None = None  # not stored: it may be a UID

    @property
    def uses_model(self) -> bool:
        return True

    @property
    def search_region(self) -> str:
        return self.region.removeprefix("auto")

    def find_cases(self, path: Path) -> list[InputCase]:
        return find_cts(path)

    def read_image(self, case: InputCase) -> Image:
        return lesioncad.read_ct(case.files, series=self.series)

    def read_sidecar_values(self, case: InputCase) -> object:
        return None

    def read_card(self) -> ModelCard:
        return read_card("nodes", self.model)

    @staticmethod
    def warm_up(progress: ProgressCallback = ignore_progress) -> None:
        _warm_up_nodes(progress)

    def preload(self, image: Image) -> None:
        _preload_scan(image)
        self.segment_point(image, image.get_corners().mean(0))  # loads `model`

    def detect(
        self,
        image: Image,
        min_score: float | None = None,
        *,
        progress: ProgressCallback = ignore_progress,
        **options: Any,
    ) -> list[Finding]:
        options = {"model": self.model, "method": self.method, "region": self.region} | options
        return lesioncad.detect_nodes(image, min_score, progress=progress, **options)

    def segment_point(self, image: Image, ras: ArrayLike) -> Finding | None:
        return lesioncad.node_at(image, ras, model=self.model)

    def compute_cluster_map(self, image: Image) -> ClusterMap | None:
        return None

    def format_notes(self, image: Image) -> list[str]:
        notes = ["Scored by the paper's method alone."] if self.method == "paper" else []
        return [*notes, f"Searched: {_describe_search(image, self.region)}."]


@dataclass(frozen=True)
class MammoDetector:
    modality: ClassVar[Modality] = "MG"

    model: StrPath | None = None  # not stored: a path can identify a patient
    method: Literal["learned", "chaos", "distance"] = store_as("method", "learned")
    pixel_mm: tuple[float, ...] | None = store_as("pixel_mm", None)  # one size, or the column and row sizes
    theta: float | None = store_as("theta", None)
    tile_mm: float = store_as("tile_mm", 2.0)
    features: Literal["paper", "learned"] = store_as("features", "paper")  # of the clustered tiles

    @property
    def uses_model(self) -> bool:
        return self.method == "learned"

    @property
    def search_region(self) -> str:
        return ""

    def find_cases(self, path: Path) -> list[InputCase]:
        return find_mammograms(path)

    def read_image(self, case: InputCase) -> Image:
        if self.pixel_mm is None:
            return lesioncad.read_mammogram(case.path, find_listed_pixel_size(case.path))
        return lesioncad.read_mammogram(case.path, self.pixel_mm[0] if len(self.pixel_mm) == 1 else self.pixel_mm)

    def read_sidecar_values(self, case: InputCase) -> object:
        with suppress(InputError, OSError):  # `read_image` reports it
            return None if self.pixel_mm else find_listed_pixel_size(case.path)
        return "unreadable"

    def read_card(self) -> ModelCard:
        return joined_card(self.model)

    @staticmethod
    def warm_up(progress: ProgressCallback = ignore_progress) -> None:
        _warm_up_mammo(progress)

    def preload(self, image: Image) -> None:
        self.segment_point(image, image.to_ras((-100, -100, 0)))  # outside the image, so only the breast is segmented

    def detect(
        self,
        image: Image,
        min_score: float | None = None,
        *,
        progress: ProgressCallback = ignore_progress,
        **options: Any,
    ) -> list[Finding]:
        options = {"model": self.model, "method": self.method, "theta": self.theta} | options
        return lesioncad.detect_breast_lesions(image, min_score, progress=progress, **options)

    def analyze_view(
        self,
        image: Image,
        min_score: float | None = None,
        *,
        progress: ProgressCallback = ignore_progress,
        **options: Any,
    ) -> tuple[list[Finding], ViewRecord]:
        """Return the result of `detect`, and the view's landmarks, density and suspicion."""
        options = {"model": self.model, "method": self.method, "theta": self.theta} | options
        return _analyze_view(image, min_score, progress=progress, **options)

    def segment_point(self, image: Image, ras: ArrayLike) -> Finding | None:
        return lesioncad.mass_at(image, ras, model=self.model)

    def compute_cluster_map(self, image: Image) -> ClusterMap:
        method = "distance" if self.method == "distance" else "chaos"
        clustering = lesioncad.cluster_tiles(
            image, tile_mm=self.tile_mm, method=method, features=self.features, model=self.model
        )
        return ClusterMap(clustering, clustering.theta if self.theta is None else self.theta)

    def format_notes(self, image: Image) -> list[str]:
        if not self.uses_model:
            return ["Marked by the paper's rules alone, with no trained model. They miss most masses."]
        note = format_calcification_note(image)
        return [note] if note else []
