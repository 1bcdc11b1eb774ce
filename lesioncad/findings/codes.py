"""SNOMED CT codes for a finding's type and site, and its tracking UID."""

from uuid import UUID

from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from lesioncad.findings.finding import Finding

CATEGORY: Code = codes.SCT.MorphologicallyAbnormalStructure

_NODAL_SITES = {
    "mediastinum": "MediastinalLymphNode",
    "abdomen": "AbdominalLymphNode",
    "neck": "CervicalLymphNode",
    "axilla": "AxillaryLymphNode",
    "pelvis": "PelvicLymphNode",
    "groin": "InguinalLymphNode",
}
_ORGAN_SITES = {
    "adrenal": "AdrenalGland",
    "adrenal gland": "AdrenalGland",
    "bone": "Bone",
    "brain": "Brain",
    "breast": "Breast",
    "kidney": "Kidney",
    "liver": "Liver",
    "lung": "Lung",
    "pancreas": "Pancreas",
    "pleura": "Pleura",
    "soft tissue": "SoftTissue",
    "spleen": "Spleen",
}


def get_finding_code(finding: Finding) -> Code:
    return getattr(codes.SCT, finding.lesion_type.code_keyword)


def get_site_code(finding: Finding) -> Code | None:
    """Return the code of the finding's site, or None for a non-nodal lesion whose organ has no code."""
    keyword = finding.lesion_type.site_keyword or _ORGAN_SITES.get(finding.review.organ.casefold())
    if finding.lesion_type.is_nodal:
        keyword = _NODAL_SITES.get(finding.region, keyword)
    return getattr(codes.SCT, keyword) if keyword else None


def format_tracking_uid(finding: Finding) -> str:
    """Return the id of the finding's lesion as a DICOM UID (PS3.5, B.2)."""
    return f"2.25.{UUID(finding.id).int}"


def format_terminology_entry(finding: Finding) -> str:
    """Return a segment's terminology as Slicer stores it: category, type and modifier, then region and modifier."""
    category, kind, site = (
        f"{code.scheme_designator}^{code.value}^{code.meaning}" if code else "^^"
        for code in (CATEGORY, get_finding_code(finding), get_site_code(finding))
    )
    return f"LesionCAD~{category}~{kind}~^^~Anatomic codes - DICOM master list~{site}~^^"
