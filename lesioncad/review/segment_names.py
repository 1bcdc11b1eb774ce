"""The kind, organ, region and station that a segment's name and codes state."""

import re

from lesioncad.findings.lesion_types import Kind
from lesioncad.findings.stations import STATIONS
from lesioncad.imaging.image import Modality

_NODE_WORDS = re.compile(r"lymph(?!oc|ed|angi)|(?<![a-z])(nodes?|nodal|lns?|gtv[ _-]?n)(?![a-z])", re.IGNORECASE)
NODE_NEGATION = re.compile(r"(?<![a-z])(non?|not(?: a)?|extra)([ _-]?(nod|lymph|ln)[a-z]*)+", re.IGNORECASE)
STATION_WORDS = re.compile(
    r"station|level|carinal|hilar|(para|pre|retro|porto|aorto)-?(trach|aort|vasc|ca?v|o?eso|crur)", re.IGNORECASE
)
_NON_NODAL_WORDS = re.compile(
    r"tumou?r|carcinoma|cancer|nodule|cyst|primary|arter|(?<![a-z])(rib|vein)s?(?![a-z])", re.IGNORECASE
)
_NUMBERED_STATION = re.compile(r"station[ _-]?\d|level[ _-]?[IV]+[AB]?\b", re.IGNORECASE)
_GENERIC_WORDS = re.compile(r"segment(ation)?|label|mask|roi|tissue|[\W\d_]", re.IGNORECASE)
_STATION_CODE = re.compile(r"(?<![a-z\d])(\d{1,2}[RLAP])(?![a-z\d])|(?:station|level|ln)[ _-]?([5-9])\b", re.IGNORECASE)
_MAMMOGRAM_KINDS: dict[Kind, str] = {
    "calcifications": "calc(?!ified)",
    "asymmetry": "asymmetr",
    "distortion": "distort",
    "intramammary_node": "node",
}
_ORGANS = {
    "adrenal": "adrenal",
    "bone": r"bone|osseous",
    "brain": "brain",
    "breast": "breast",
    "kidney": r"kidney|\brenal",
    "liver": r"liver|hepatic",
    "pleura": "pleura",
    "lung": r"lung|pulmonary",
    "pancreas": "pancrea",
    "soft tissue": "soft tissue",
    "spleen": r"spleen|splenic",
}
_REGIONS = {
    "mediastinum": "mediastin",
    "abdomen": "abdom",
    "neck": r"neck|cervical",
    "axilla": "axill",
    "pelvis": "pelvi",
    "groin": r"groin|inguinal",
}


def is_node_name(name: str) -> bool:
    return bool(_NODE_WORDS.search(NODE_NEGATION.sub("", name)))


def infer_kind(text: str, modality: Modality) -> Kind:
    """Return the kind that `text` names. In CT, a generic name is a node, and any other non-nodal name a lesion."""
    if modality == "MG":
        return _find_key(_MAMMOGRAM_KINDS, text) or "mass"
    # A station's name or number also locates other structures, as in "hilar tumour" and "rib 4L".
    is_non_nodal = NODE_NEGATION.search(text) or (_NON_NODAL_WORDS.search(text) and not _NUMBERED_STATION.search(text))
    is_node = is_node_name(text) or (not is_non_nodal and (STATION_WORDS.search(text) or infer_station(text)))
    return "node" if is_node or not _GENERIC_WORDS.sub("", text) else "lesion"


def infer_organ(text: str) -> str:
    return _find_key(_ORGANS, text) or ""


def infer_region(text: str) -> str:
    return _find_key(_REGIONS, text) or ""


def infer_station(text: str) -> str:
    """Return the entry of STATIONS that `text` contains or gives by its number, such as "4R", or else ""."""
    code = match[match.lastindex or 0].upper() if (match := _STATION_CODE.search(text)) else None
    return next((name for name in STATIONS[1:] if name.split()[0] == code or name.casefold() in text.casefold()), "")


def _find_key[Key](patterns: dict[Key, str], text: str) -> Key | None:
    return next((key for key, pattern in patterns.items() if re.search(pattern, text, re.IGNORECASE)), None)
