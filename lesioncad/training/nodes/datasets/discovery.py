"""Pairing the scans in a tree with their annotations."""

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from lesioncad.atomic_write import StrPath
from lesioncad.errors import InputError
from lesioncad.imaging.case_discovery import InputCase, deduplicate_names, derive_case_name, is_mask
from lesioncad.imaging.reader_utils import list_files, require_existing_path, suppress_pydicom_warnings
from lesioncad.imaging.volume_files import get_volume_stem
from lesioncad.review.segment_names import is_node_name
from lesioncad.training.nodes.datasets.case import CaseSource
from lesioncad.training.nodes.datasets.dicom_index import find_series_segs, index_dicom
from lesioncad.training.nodes.datasets.loader import CaseFiles
from lesioncad.training.nodes.datasets.public_datasets import (
    has_lnq_id_format,
    identify_public_case,
    identify_public_dicom_case,
)

_LABEL_SUFFIX = re.compile(r"([-_.](masks?|seg|segmentation|labels?|nodes))+$", re.IGNORECASE)
_SCAN_SUFFIX = "[-_](ct|0000)"
_NNUNET_IMAGES = re.compile(r"images(Tr|Ts|Val)$")

_OTHER_SEGMENTATION_REASON = (
    "Its study has outlines that may be of nodes: an RT structure set, LesionCAD's own SEG, or a SEG with no segment "
    'named "lymph node". Give a SEG with that name, or leave that file out if the scan has no enlarged nodes.'
)
_MISSING_ANNOTATION_REASON = "Its annotation is missing, and the scans of its data set hold nodes."

_ListedCase = tuple[InputCase, str, CaseFiles]  # with the patient


@suppress_pydicom_warnings()
def find_cases(*paths: StrPath) -> list[CaseSource]:
    """List the cases under `paths`. A scan and its annotations may lie under different paths.

    A scan without annotations has no nodes and is not fully annotated.
    """
    roots = {
        file: root
        for root in map(require_existing_path, paths)
        for file in (list_files(root) if root.is_dir() else [root])
    }
    annotations = _AnnotationIndex(roots)
    cases = _list_dicom_cases(roots, annotations) + _list_volume_cases(roots, annotations)
    if not cases:
        contents = "annotations but no CT scans" if annotations.label_maps or annotations.texts else "no CT scans"
        raise InputError(
            f"There are {contents} in {', '.join(map(str, paths))}. Give the folder that holds the DICOM series, "
            "or imagesTr and labelsTr, together with that of any annotations."
        )
    unpaired = annotations.find_unpaired()
    scan_roots = {roots[case.files[0]] for case, _, _ in cases}
    # A label map under a root without scans may belong to any scan.
    orphan_label_map = next((file for root, file in unpaired.items() if root not in scan_roots), None)
    cases_by_label_map: dict[Path | None, list[CaseFiles]] = defaultdict(list)
    for _, _, files in cases:
        cases_by_label_map[None if files.segs else files.label_map].append(files)
    details = {}
    for case, patient, files in cases:
        assigned = _resolve_label_map_owner(files, cases_by_label_map[files.label_map])
        unpaired_label_map = unpaired.get(roots[case.files[0]], orphan_label_map)
        details[case.files] = patient, _reject_if_unannotated(assigned, unpaired_label_map)
    return [
        _create_source(case.name, *details[case.files]) for case in deduplicate_names([case for case, _, _ in cases])
    ]


class _AnnotationIndex:
    """Label maps and NIH's text files, by the name of the scan that they belong to."""

    def __init__(self, roots: dict[Path, Path]) -> None:
        self._roots, self._has_several_roots = roots, len(set(roots.values())) > 1
        self.texts = {file.name: file for file in roots if file.suffix == ".txt" and identify_public_case(file.name)}
        self._paired: set[Path | None] = set()
        self.label_maps: dict[str, list[Path]] = {}
        for file in roots:
            if (stem := get_volume_stem(file)) and _LABEL_SUFFIX.search(stem):
                self.label_maps.setdefault(_normalize_name(_LABEL_SUFFIX.sub("", stem)), []).append(file)

    def attach_annotations(self, case: CaseFiles, name: str, scan_path: Path) -> CaseFiles:
        """Add the annotations named `name`: from any directory for a public case, else from that of `scan_path`."""
        public = case.public
        if public and public.is_nih:
            name = public.patient
            case = replace(
                case,
                points=self.texts.get(f"{name}_lymphnodes_physicalPoints.txt"),
                sizes=self.texts.get(f"{name}_lymphnodes_sizes.txt"),
                negatives=self.texts.get(f"{name}_negCADe_physicalPoints.txt"),
            )
        same_name_files = self.label_maps.get(_normalize_name(name), [])
        candidates = [file for file in same_name_files if public or file.parent == scan_path.parent]
        self._paired.update(candidates, [case.label_map])
        by_suffix = {(get_volume_stem(file) or "")[len(_normalize_name(name)) :]: file for file in candidates}
        choices = [file for suffix, file in by_suffix.items() if is_node_name(suffix)] or [*by_suffix.values()]
        if len(choices) > 1 and not (case.label_map or case.segs):
            names = " and ".join(file.name for file in choices)
            return replace(
                case, rejection_reason=f"{names} may each hold its nodes. Let only the right one end in _nodes."
            )
        case = replace(case, label_map=case.label_map or next(iter(choices), None))
        return replace(case, is_fully_annotated=public.is_fully_annotated) if public else case

    def find_unpaired(self) -> dict[Path, Path]:
        """Return one label map without a scan for each root that has any. Those of public data sets do not count."""
        roots = self._roots
        unpaired_files = [
            file
            for file in roots
            if get_volume_stem(file) and file not in self._paired and not identify_public_case(file.name)
        ]
        return {roots[file]: file for file in reversed(unpaired_files) if self.is_label_map(file)}

    def is_label_map(self, file: Path) -> bool:
        """With several roots, the name of a root counts too, because it may be "masks"."""
        root = self._roots[file].parent if self._has_several_roots else self._roots[file]
        return bool(_LABEL_SUFFIX.search(get_volume_stem(file) or "")) or is_mask(root, file)


def _reject_if_unannotated(case: CaseFiles, unpaired: Path | None) -> CaseFiles:
    """Reject a scan whose annotation seems to be missing, because it would be used as free of nodes."""
    if unpaired is not None:
        advice = "Name it <scan>_nodes beside its scan, or move it away."
        return case.reject_if_unannotated(f"It has no annotation, and {unpaired.name} pairs with no scan. {advice}")
    if case.public or _NNUNET_IMAGES.match(case.ct[0].parent.name):
        return case.reject_if_unannotated(_MISSING_ANNOTATION_REASON)
    return case


def _resolve_label_map_owner(case: CaseFiles, cases_with_label_map: list[CaseFiles]) -> CaseFiles:
    """Of a DICOM directory and its converted copy, accept only the copy, so that no scan is in two folds."""
    converted = [other for other in cases_with_label_map if get_volume_stem(other.ct[0])]
    if case.label_map is None or case.segs or [case] in (cases_with_label_map, converted):
        return case
    return replace(
        case, rejection_reason=f"{case.label_map.name} pairs with another scan too. Keep one scan beside it."
    )


def _normalize_name(stem: str) -> str:
    """Strip `_SCAN_SUFFIX`, which a label map's name may repeat or omit."""
    return re.sub(f"(?:{_SCAN_SUFFIX})+$", "", stem.lower())


def _list_dicom_cases(roots: dict[Path, Path], annotations: _AnnotationIndex) -> list[_ListedCase]:
    all_series, segs, other_segmented_studies, corrupt_files = index_dicom(
        [file for file in roots if get_volume_stem(file) is None]
    )
    segs_by_series = [find_series_segs(series, all_series, segs) for series in all_series]
    public_cases = [
        identify_public_dicom_case(series.patient, series_segs[-1].description if series_segs else "")
        for series, series_segs in zip(all_series, segs_by_series, strict=True)
    ]
    lnq_roots = {
        roots[series.files[0]]
        for series, public in zip(all_series, public_cases, strict=True)
        if public and not public.is_nih
    }
    cases = []
    for series, series_segs, public in zip(all_series, segs_by_series, public_cases, strict=True):
        directory, root = series.files[0].parent, roots[series.files[0]]
        case = CaseFiles(series.files, public, segs=tuple(seg.file for seg in series_segs))
        case = annotations.attach_annotations(case, directory.name, directory)
        if any(seg.study_uid == series.study_uid for seg in segs):
            case = case.reject_if_unannotated("Its study's nodes are outlined on another series.")
        elif series.study_uid in other_segmented_studies:
            case = case.reject_if_unannotated(_OTHER_SEGMENTATION_REASON)
        elif root in lnq_roots and has_lnq_id_format(series.patient):
            case = case.reject_if_unannotated(_MISSING_ANNOTATION_REASON)
        name = public.patient if public else derive_case_name(root if root.is_dir() else directory, directory)
        cases.append((InputCase(name, directory, series.files), series.patient, case))
    # Corrupt files become cases, so that they are reported as skipped.
    directories = {file.parent for case, _, _ in cases for file in case.files}
    for file in (file for file in corrupt_files if file.parent not in directories):
        cases.append((InputCase(derive_case_name(roots[file], file), file, (file,)), str(file), CaseFiles((file,))))
    return cases


def _list_volume_cases(roots: dict[Path, Path], annotations: _AnnotationIndex) -> list[_ListedCase]:
    volumes = {(file.parent, stem): file for file in roots if (stem := get_volume_stem(file)) is not None}
    cases = []
    for (directory, stem), file in volumes.items():
        name, public = re.sub(f"{_SCAN_SUFFIX}$", "", stem), identify_public_case(stem)
        case = CaseFiles((file,), public)
        if split := _NNUNET_IMAGES.match(directory.name):
            labels = directory.with_name(f"labels{split[1]}")
            label_map = volumes.get((labels, stem.removesuffix("_0000"))) or volumes.get((labels, stem))
            if not label_map and re.search(r"_000[1-9]$", stem) and (directory, f"{stem[:-1]}0") in volumes:
                continue  # a further channel
            names = directory.with_name("dataset.json")
            case = replace(case, label_map=label_map, is_fully_annotated=bool(label_map))
            case = replace(case, label_names=names if label_map and names.is_file() else None)
        elif annotations.is_label_map(file):
            continue
        case_name = name if split or public else derive_case_name(roots[file], file)
        patient = public.patient if public else str(directory.absolute() / name)
        cases.append((InputCase(case_name, file, (file,)), patient, annotations.attach_annotations(case, name, file)))
    return cases


def _create_source(name: str, patient: str, files: CaseFiles) -> CaseSource:
    return CaseSource(
        name, patient, files.load, files.compute_fingerprint(), files.public.attribution if files.public else ""
    )
