"""The coded names of the measurement report's content items, which its writer and its reader share."""

from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from lesioncad.findings.lesion_types import Axis

PRIVATE_CODING_SCHEME = "99LESIONCAD"

MM = Code("mm", "UCUM", "mm")
PERCENT = Code("%", "UCUM", "percent")

TIME_POINT = Code("C2348792", "UMLS", "Time Point")
TRACKING_UID: Code = codes.DCM.TrackingUniqueIdentifier
CALCIFICATION_COUNT: Code = codes.DCM.NumberOfCalcifications
AXES: dict[Axis, Code] = {"short": codes.SCT.ShortAxis, "long": codes.SCT.LongAxis}

# DICOM has no codes for these.
SCORE = Code("score", PRIVATE_CODING_SCHEME, "Detection score")
SUSPICION = Code("suspicion", PRIVATE_CODING_SCHEME, "Suspicion score")
STATUS = Code("status", PRIVATE_CODING_SCHEME, "Review status")
ORIGIN = Code("origin", PRIVATE_CODING_SCHEME, "Origin of the finding")
MASK_STATE = Code("mask", PRIVATE_CODING_SCHEME, "State of the mask")
SUGGESTED_STATION = Code("model-station", PRIVATE_CODING_SCHEME, "Suggested nodal station")
SIZE_CATEGORY = Code("size-category", PRIVATE_CODING_SCHEME, "RECIST 1.1 size category")
WARNING = Code("warning", PRIVATE_CODING_SCHEME, "Measurement warning")
MATCH_UNCERTAINTY = Code("uncertain-match", PRIVATE_CODING_SCHEME, "Uncertainty of the match")
ROLE = Code("role", PRIVATE_CODING_SCHEME, "RECIST 1.1 role")
COMPUTED = Code("response", PRIVATE_CODING_SCHEME, "Computed response")
BASELINE_SUM = Code("baseline-sum", PRIVATE_CODING_SCHEME, "Sum of diameters at baseline")
NADIR_SUM = Code("nadir-sum", PRIVATE_CODING_SCHEME, "Sum of diameters at nadir")
CHANGE_FROM_BASELINE = Code("baseline-change", PRIVATE_CODING_SCHEME, "Change of the sum from baseline")
CHANGE_FROM_NADIR = Code("nadir-change", PRIVATE_CODING_SCHEME, "Change of the sum from nadir")

# The text fields of `Review`.
REVIEW_TEXTS: dict[str, Code] = {
    "station": Code("station", PRIVATE_CODING_SCHEME, "Nodal station"),
    "birads": codes.DCM.AssessmentCategory,
    "note": codes.DCM.Comment,
    "organ": Code("organ", PRIVATE_CODING_SCHEME, "Organ"),
    "shape": Code("shape", PRIVATE_CODING_SCHEME, "Shape"),
    "margin": Code("margin", PRIVATE_CODING_SCHEME, "Margin"),
    "distribution": Code("distribution", PRIVATE_CODING_SCHEME, "Distribution"),
    "part_of": Code("part-of", PRIVATE_CODING_SCHEME, "Part of the lesion"),
}
