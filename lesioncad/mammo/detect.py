"""Masses and calcification clusters in one ranked list."""

from typing import Literal, get_args

from lesioncad.atomic_write import StrPath
from lesioncad.errors import InvalidArgumentError
from lesioncad.findings.finding import Finding
from lesioncad.imaging.image import Image
from lesioncad.mammo.breast import Breast, find_breast
from lesioncad.mammo.breast_assessment import BreastAssessment
from lesioncad.mammo.calcifications.detect import detect_calcifications
from lesioncad.mammo.clustering import cluster_tiles
from lesioncad.mammo.masses.detect import analyze_masses
from lesioncad.mammo.rules import detect_by_rules
from lesioncad.mammo.scores import RULES_THRESHOLD, rescale_score
from lesioncad.mammo.tile_clustering import TileClustering
from lesioncad.models.file import read_card
from lesioncad.progress import ProgressCallback, ignore_progress

Method = Literal["learned", "chaos", "distance"]


def detect_breast_lesions(
    mammogram: Image,
    min_score: float | None = None,
    *,
    model: StrPath | None = None,
    method: Method = "learned",
    theta: float | None = None,
    clustering: TileClustering | None = None,
    progress: ProgressCallback = ignore_progress,
) -> list[Finding]:
    """Return findings by falling score. `min_score=None` is the method's own threshold, and 0 gives every candidate.

    "learned" runs the masses `model` and the calcification model. "chaos" and "distance" apply the paper's rules alone
    to the clusters at `theta`, and reuse `clustering` if it has that method and the paper's features.
    """
    if method not in get_args(Method):
        raise InvalidArgumentError(f"method must be 'learned', 'chaos' or 'distance', but is {method!r}.")
    if min_score is not None and not 0 <= min_score <= 1:
        raise InvalidArgumentError(f"min_score must be from 0 to 1, but is {min_score}.")
    if method == "learned":
        progress(0.0, "Finding the breast")
        return detect_and_assess(mammogram, find_breast(mammogram), min_score, model=model, progress=progress)[0]
    progress(0.0, "Clustering tiles")
    if clustering is None or (clustering.method, clustering.features) != (method, "paper"):
        clustering = cluster_tiles(mammogram, method=method)
    progress(0.8, "Applying the paper's rules")
    findings = detect_by_rules(mammogram, clustering, theta, RULES_THRESHOLD if min_score is None else min_score)
    return sorted(findings, key=lambda finding: -finding.score)


def detect_and_assess(
    mammogram: Image,
    breast: Breast,
    min_score: float | None = None,
    *,
    model: StrPath | None = None,
    progress: ProgressCallback = ignore_progress,
) -> tuple[list[Finding], BreastAssessment | None]:
    """Return the findings of the method "learned" by falling score, and the assessment of the whole breast.

    The assessment is None if the masses `model` has no density output.
    """
    mass_threshold, cluster_threshold = read_card("masses", model).threshold, read_card("calcifications").threshold
    threshold = mass_threshold if min_score is None else min_score
    progress(0.05, "Finding masses")
    masses, assessment = analyze_masses(mammogram, breast, threshold, model=model)
    progress(0.65, "Finding calcifications")
    # The epsilon keeps rounding from dropping a cluster whose score equals `min_score`.
    clusters = detect_calcifications(
        mammogram, breast, rescale_score(threshold, mass_threshold, cluster_threshold) - 1e-9
    )
    clusters = [
        cluster.with_provenance(score=rescale_score(cluster.score, cluster_threshold, mass_threshold))
        for cluster in clusters
    ]
    findings = masses + [cluster for cluster in clusters if cluster.score >= threshold]
    return sorted(findings, key=lambda finding: -finding.score), assessment
