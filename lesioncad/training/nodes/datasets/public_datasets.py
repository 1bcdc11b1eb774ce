"""The public collections, identified by their patient IDs."""

import re
from dataclasses import dataclass

NIH_ATTRIBUTION = "NIH CT Lymph Nodes (Roth, Lu, Seff et al., TCIA, doi 10.7937/K9/TCIA.2015.AQIIDCNM), CC BY 3.0"
LNQ_ATTRIBUTION = "LNQ2023, Mediastinal Lymph Node Segmentation (TCIA), CC BY 4.0"

_NIH_ID = re.compile(r"(MED|ABD)_LYMPH_\d{3}")
_LNQ_FILE = re.compile(r"lnq2023[-_](train|val|test)[-_](\d{4})")
_LNQ_ID = re.compile(r"case_\d{4}")
_LNQ_SEG = re.compile(r"(?<!not )\b(fully|partially)[ _]annotated", re.IGNORECASE)


@dataclass(frozen=True)
class PublicCase:
    patient: str
    region: str
    attribution: str
    is_fully_annotated: bool

    @property
    def is_nih(self) -> bool:
        return self.attribution == NIH_ATTRIBUTION


def identify_public_case(name: str) -> PublicCase | None:
    """`name` is a patient ID or a file name."""
    if match := _NIH_ID.search(name):
        return PublicCase(match[0], "mediastinum" if match[1] == "MED" else "abdomen", NIH_ATTRIBUTION, True)
    if match := _LNQ_FILE.search(name):
        return PublicCase(f"case_{match[2]}", "mediastinum", LNQ_ATTRIBUTION, match[1] != "train")
    return None


def has_lnq_id_format(patient_id: str) -> bool:
    return bool(_LNQ_ID.fullmatch(patient_id))


def identify_public_dicom_case(patient_id: str, seg_description: str) -> PublicCase | None:
    """Many data sets number their cases as LNQ does, so LNQ is identified only by the description of its SEGs."""
    if has_lnq_id_format(patient_id) and (match := _LNQ_SEG.search(seg_description)):
        return PublicCase(patient_id, "mediastinum", LNQ_ATTRIBUTION, match[1].lower() == "fully")
    return identify_public_case(patient_id)
