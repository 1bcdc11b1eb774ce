"""The codes of the Mammography CAD SR."""

from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from lesioncad.findings.finding import Finding
from lesioncad.mammo.study.location import Location

_SCT, _DCM = codes.SCT, codes.DCM

# pydicom's meaning of this code has a zero-width space, which most character sets cannot encode.
IMPRESSION = Code("111034", "DCM", "Individual Impression/Recommendation")
SIDES = {"R": _SCT.RightBreast, "L": _SCT.LeftBreast}
VIEWS = {
    "CC": _SCT.CranioCaudal,
    "MLO": _SCT.MedioLateralObliqueProjection,
    "ML": _SCT.MedioLateralProjection,
    "LM": _SCT.LateroMedial,
    "LMO": _SCT.LateroMedialOblique,
    "XCCL": _SCT.CranioCaudalExaggeratedLaterally,
    "XCCM": _SCT.CranioCaudalExaggeratedMedially,
    "FB": _SCT.CaudoCranial,
    "SIO": _SCT.SuperolateralToInferomedialOblique,
}
# CID 6014. What only one view shows is a "density"; a mass and a focal asymmetry are composite features (CID 6016).
FINDINGS = {
    "mass": _SCT.MammographyBreastDensity,
    "asymmetry": _SCT.MammographyBreastDensity,
    "calcifications": _SCT.CalcificationCluster,
    "distortion": _SCT.ArchitecturalDistortionOfBreast,
    "intramammary_node": _SCT.IntramammaryLymphNode,
}
COMPOSITES = FINDINGS | {"mass": _SCT.MammographicBreastMass, "asymmetry": _SCT.FocalAsymmetricBreastTissue}
DENSITIES = {
    "A": _SCT.AlmostEntirelyFat,
    "B": _SCT.ScatteredFibroglandularDensities,
    "C": _SCT.HeterogeneouslyDense,
    "D": _SCT.ExtremelyDense,
}
RENDERING_INTENTS = {
    True: _DCM.PresentationRequiredRenderingDeviceIsExpectedToPresent,
    False: _DCM.NotForPresentationRenderingDeviceExpectedNotToPresent,
}
# The concept names of the summary, of its container, and of each item in that.
DETECTION_SUMMARY_NAMES = _DCM.SummaryOfDetections, _DCM.SuccessfulDetections, _DCM.DetectionPerformed
ANALYSIS_SUMMARY_NAMES = _DCM.SummaryOfAnalyses, _DCM.SuccessfulAnalyses, _DCM.AnalysisPerformed

_DESCRIPTOR_NAMES = {
    "shape": Code("107644003", "SCT", "Shape"),
    "margin": _DCM.Margins,
    "distribution": _DCM.CalcificationDistribution,
}
_SHAPES = {"oval": _SCT.OvoidShapeOval, "round": _SCT.RoundShape, "irregular": _SCT.Irregular}
_DESCRIPTOR_KEYWORDS = {"margin": "{}Lesion", "distribution": "{}CalcificationDistribution"}


def get_summary_code(has_searched_all: bool, has_findings: bool) -> Code:
    """Return a code of CID 6047."""
    return getattr(
        _DCM, f"{'All' if has_searched_all else 'NotAll'}AlgorithmsSucceededWith{'' if has_findings else 'out'}Findings"
    )


def list_descriptor_codes(finding: Finding) -> list[tuple[Code, Code]]:
    """Return the concept name and the value of each descriptor that the reader has entered."""
    pairs = []
    for name in finding.lesion_type.descriptors:
        if value := getattr(finding.review, name):
            code = (
                _SHAPES[value] if name == "shape" else getattr(_SCT, _DESCRIPTOR_KEYWORDS[name].format(value.title()))
            )
            pairs.append((_DESCRIPTOR_NAMES[name], code))
    return pairs


def list_location_codes(location: Location | None) -> list[tuple[Code, Code]]:
    """Return the concept names and values of the quadrant, the clock position and the depth, as far as known."""
    if location is None:
        return []
    pairs = []
    if location.is_quadrant:
        pairs.append(
            (_DCM.QuadrantLocation, getattr(_SCT, f"{location.region.title().replace(' ', '')}QuadrantOfBreast"))
        )
    if location.clock:
        pairs.append((_DCM.ClockfaceOrRegion, getattr(_SCT, f"_{location.clock}OClockPosition")))
    elif location.region == "central":
        pairs.append((_DCM.ClockfaceOrRegion, _SCT.CentralRegionOfBreast))
    return [*pairs, (_DCM.Depth, getattr(codes.cid6024, location.depth.title()))]
