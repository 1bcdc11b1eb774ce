"""Everything that differs between kinds of lesion, as one record for each kind."""

from dataclasses import dataclass, replace
from typing import Literal

Kind = Literal["node", "lesion", "mass", "calcifications", "asymmetry", "distortion", "intramammary_node"]
Axis = Literal["long", "short"]

# The values of each descriptor field of `Review`, from the BI-RADS atlas, fifth edition.
DESCRIPTOR_VALUES = {
    "shape": ("oval", "round", "irregular"),
    "margin": ("circumscribed", "obscured", "microlobulated", "indistinct", "spiculated"),
    "distribution": ("diffuse", "regional", "grouped", "linear", "segmental"),
}


@dataclass(frozen=True)
class LesionType:
    kind: Kind
    display_name: str
    modality: Literal["CT", "MG"]
    code_keyword: str  # of the finding type, in `pydicom.sr.codedict.codes.SCT`
    site_keyword: str | None  # of the default finding site, in the same dictionary
    color: tuple[int, int, int]  # sRGB, 0 to 255
    recist_axis: Axis | None  # the axis that enters the sum of diameters; None where RECIST does not apply
    columns: tuple[str, ...]  # of findings.csv, beyond those that every kind fills
    is_nodal: bool = False
    is_scattered: bool = False  # whether the axes span all connected components of the mask
    descriptors: tuple[str, ...] = ()  # the keys of DESCRIPTOR_VALUES that apply

    @property
    def primary_axis(self) -> Axis:
        """The axis that is reported first."""
        return self.recist_axis or "long"


_CT_COLUMNS = ("recist_category", "target", "volume_mm3", "mean_hu")

NODE = LesionType(
    kind="node",
    display_name="Node",
    modality="CT",
    code_keyword="LymphNode",
    site_keyword="LymphNode",
    color=(68, 172, 100),
    recist_axis="short",
    columns=(*_CT_COLUMNS, "recist_short_axis_mm", "region", "station", "suggested_station"),
    is_nodal=True,
)
LESION = LesionType(
    kind="lesion",
    display_name="Lesion",
    modality="CT",
    code_keyword="Lesion",
    site_keyword=None,
    color=(220, 90, 160),
    recist_axis="long",
    columns=(*_CT_COLUMNS, "recist_long_axis_mm", "organ"),
)
MASS = LesionType(
    kind="mass",
    display_name="Mass",
    modality="MG",
    code_keyword="MammographicBreastMass",
    site_keyword="Breast",
    color=(240, 120, 40),
    recist_axis=None,
    columns=("area_mm2", "birads"),
    descriptors=("shape", "margin"),
)
CALCIFICATIONS = LesionType(
    kind="calcifications",
    display_name="Calcifications",
    modality="MG",
    code_keyword="CalcificationCluster",
    site_keyword="Breast",
    color=(250, 220, 60),
    recist_axis=None,
    columns=("area_mm2", "calcifications", "birads"),
    is_scattered=True,
    descriptors=("distribution",),
)
# No model detects these three; the reader assigns them.
ASYMMETRY = replace(
    MASS, kind="asymmetry", display_name="Asymmetry", code_keyword="AsymmetricBreastTissue", descriptors=()
)
DISTORTION = replace(
    ASYMMETRY, kind="distortion", display_name="Distortion", code_keyword="ArchitecturalDistortionOfBreast"
)
INTRAMAMMARY_NODE = replace(
    ASYMMETRY, kind="intramammary_node", display_name="Lymph node", code_keyword="IntramammaryLymphNode"
)

LESION_TYPES: dict[Kind, LesionType] = {
    lesion_type.kind: lesion_type
    for lesion_type in (NODE, LESION, MASS, CALCIFICATIONS, ASYMMETRY, DISTORTION, INTRAMAMMARY_NODE)
}
