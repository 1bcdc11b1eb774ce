"""Discovery of annotated mammograms. Every supported directory layout is converted to `CaseFiles`."""

import re
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal
from unicodedata import normalize

import numpy as np

from lesioncad.errors import InputError
from lesioncad.imaging.mammogram import read_mammogram
from lesioncad.imaging.mask_reader import read_labels, validate_orientations
from lesioncad.mammo.csv_tables import Row, parse_bool, parse_pixel_size, read_rows_by_file
from lesioncad.training.mammo import ground_truth
from lesioncad.training.mammo.ground_truth import Case

_SUFFIXES = {".png", ".jpg", ".jpeg", ".tif", ".tiff", ".pgm", ".dcm"}
_SIDE_OR_VIEW = re.compile(r"(l|r|left|right)?[ -]?(cc|mlo)?", re.IGNORECASE)
_DENSITY_NAMES = (("a", "fatty"), ("b", "scattered"), ("c", "heterogeneous dense"), ("d", "extremely dense"))


@dataclass(frozen=True)
class CaseFiles:
    """One mammogram with the paths and table rows that describe it."""

    dataset: str
    directory: Path
    name: str
    patient: str
    image_path: Path
    pixel_mm: float | tuple[float, float] | None
    annotation_format: Literal["lesions", "label_map", "circles"]
    lesion_rows: list[Row] = field(default_factory=list)
    image_row: Row = field(default_factory=dict)
    mask_path: Path | None = None  # for the format "label_map"

    @property
    def is_test(self) -> bool:
        return self.image_row.get("split", "").lower() == "test" or self.name.lower().startswith("test/")

    @property
    def density(self) -> int | None:
        """The index of the BI-RADS density, from 0 for A to 3 for D."""
        value = self.image_row.get("density", "").lower()
        return next((index for index, names in enumerate(_DENSITY_NAMES) if value in names), None)

    @property
    def is_malignant(self) -> bool | None:
        return ground_truth.parse_malignancy(self.image_row)

    @property
    def has_unlisted_findings(self) -> bool:
        """Whether `clean_normal` is 0: the radiology report has findings, which may be untyped or not annotated."""
        return bool(self.image_row.get("clean_normal")) and not parse_bool(self.image_row, "clean_normal")

    def read_case(self) -> Case:
        image = read_mammogram(self.image_path, self.pixel_mm)
        shape = image.array.shape[1:]
        if self.annotation_format == "circles":
            return Case(image, ground_truth.convert_circle_rows(image, self.lesion_rows))
        if self.mask_path is None:
            lesions = []
            for row in self.lesion_rows:
                mask = self._read_labels(self.directory / row["mask"], shape, 1) > 0 if row.get("mask") else None
                lesions.append(ground_truth.convert_lesion_row(image, mask, row))
            return Case(image, lesions)
        labels = self._read_labels(self.mask_path, shape, 0.5)
        if self.lesion_rows:
            return Case(image, ground_truth.convert_mass_rows(image, labels, self.lesion_rows))
        return Case(image, ground_truth.convert_label_map(image, labels))

    def _read_labels(self, path: Path, shape: tuple[int, ...], max_fraction: float) -> np.ndarray:
        labels = read_labels(path, shape, max_fraction)
        validate_orientations(self.image_path, path)
        return labels


def find_cases(directory: Path, pixel_mm: float | None = None) -> list[CaseFiles]:
    """List the cases of a data set in any supported layout. `pixel_mm` applies where images.csv gives no size."""
    if (directory / "lesions.csv").is_file():
        return _find_lesion_table_cases(directory, pixel_mm)
    if (directory / "truth.csv").is_file():
        circles = read_rows_by_file(directory / "truth.csv", "kind", "column", "row", "radius_px")
        return [
            CaseFiles(
                directory.name, directory, name, Path(name).stem, directory / rows[0]["file"], pixel_mm, "circles", rows
            )
            for name, rows in circles.items()
        ]
    return _find_label_map_cases(directory, pixel_mm)


def split_by_patient(
    cases: Sequence[CaseFiles], validation_percent: Mapping[str, int]
) -> tuple[list[CaseFiles], list[CaseFiles]]:
    """Return the training and validation cases, by a hash of the patient's name, without any test patient.

    `validation_percent` has an entry for each data set. Each side gets at least one patient.
    """
    test_patients = {case.patient for case in cases if case.is_test}
    margins = {
        case.patient: zlib.crc32(case.patient.encode()) % 100 - validation_percent[case.dataset]
        for case in cases
        if case.patient not in test_patients
    }
    if len(margins) < 2:
        raise InputError("Training needs at least two patients outside the test split. Name files PATIENT_VIEW.png.")
    count = np.clip(sum(margin < 0 for margin in margins.values()), 1, len(margins) - 1)
    held_out = set(sorted(margins, key=margins.__getitem__)[:count])
    training = [case for case in cases if case.patient in margins and case.patient not in held_out]
    return training, [case for case in cases if case.patient in held_out]


def _find_lesion_table_cases(directory: Path, pixel_mm: float | None) -> list[CaseFiles]:
    images = read_rows_by_file(directory / "images.csv", "patient")
    lesions = read_rows_by_file(directory / "lesions.csv", "kind", "x0", "y0", "x1", "y1")
    if not images:
        raise InputError(f"{directory.name} has a lesions.csv, so it needs an images.csv with a row for each image.")
    if unknown := set(lesions) - set(images):
        raise InputError(f"lesions.csv names {min(unknown)}, which is not in images.csv. Correct that row.")
    return [
        CaseFiles(
            directory.name,
            directory,
            name,
            row["patient"] or _infer_patient(Path(name)),
            directory / row["file"],
            parse_pixel_size(row) or pixel_mm,
            "lesions",
            lesions.get(name, []),
            row,
        )
        for name, (*_, row) in images.items()
    ]


def _find_label_map_cases(directory: Path, pixel_mm: float | None) -> list[CaseFiles]:
    images, masks = _list_images(directory / "images"), _list_images(directory / "masks")
    if not images or not masks:
        raise InputError(f"{directory} holds no data set. It needs images/ and masks/, with files of the same names.")
    image_rows = read_rows_by_file(directory / "images.csv", "patient")
    mass_columns = "label", "left", "top", "width", "height", "outline_usable"
    mass_rows = read_rows_by_file(directory / "masses.csv", *mass_columns)
    names = {stem: normalize("NFC", path.relative_to(directory / "images").as_posix()) for stem, path in images.items()}
    if unknown := {*image_rows, *mass_rows} - set(names.values()):
        raise InputError(
            f"A table in {directory.name} names {min(unknown)}, which is not in images/. Correct that row."
        )
    cases = []
    for stem, path in images.items():
        name = names[stem]
        row = image_rows.get(name, [{}])[-1]
        patient, size = row.get("patient") or _infer_patient(Path(name)), parse_pixel_size(row) or pixel_mm
        rows, mask_path = mass_rows.get(name, []), masks.get(stem, directory / "masks" / name)
        cases.append(CaseFiles(directory.name, directory, name, patient, path, size, "label_map", rows, row, mask_path))
    return cases


def _infer_patient(name: Path) -> str:
    """Return the file name's first word or, if that is a side or a view, the name of the patient's directory."""
    word = name.stem.split("_")[0]
    reserved = "images", "train", "val", "validation", "test"
    directories = [part for part in name.parent.parts if part.lower() not in reserved]
    return directories[0] if directories and _SIDE_OR_VIEW.fullmatch(word) else word


def _list_images(directory: Path) -> dict[str, Path]:
    files = (path for path in sorted(directory.rglob("[!.]*")) if path.suffix.lower() in _SUFFIXES)
    return {normalize("NFC", str(path.relative_to(directory).with_suffix(""))): path for path in files}
