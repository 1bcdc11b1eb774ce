"""A mammographic study as one HTML report and one CSV table."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lesioncad.atomic_write import StrPath
from lesioncad.export import table
from lesioncad.export.html_rendering import write_page
from lesioncad.export.key_image import KeyImage
from lesioncad.export.mammogram_key_images import HungViewKeyImages
from lesioncad.findings.warning_text import format_warning
from lesioncad.mammo.study import report_text
from lesioncad.mammo.study.examination import SIDE_NAMES, BreastLesion, Study, StudyView
from lesioncad.mammo.study.hanging import arrange_views
from lesioncad.models.card import ModelCard
from lesioncad.review.key_findings import MAX_KEY_FINDING_COUNT

_LOCATION_COLUMNS = ("nipple_distance_mm", "depth", "quadrant", "clock", "breast_birads", "density")


def write_study_report(
    path: StrPath,
    study: Study,
    *,
    name: str = "",
    cards: Sequence[ModelCard] = (),
    notes: Sequence[str] = (),
    reader: str = "",
) -> None:
    """Write the hung views, a row and close-ups for each lesion, and the report text. Rejected lesions are counted."""
    lesions = [lesion for lesion in study.lesions if lesion.review.status != "rejected"]
    renderers = {view: HungViewKeyImages(view.image) for view in study.views}
    size_mm = tuple(np.max([renderer.breast_size_mm for renderer in renderers.values()], axis=0))

    def render_view(view: StudyView) -> KeyImage:
        findings = [finding for finding in view.findings if finding.review.status != "rejected"]
        return renderers[view].render_hung_view(view.name, size_mm, findings, view.nipple)

    def render_close_ups(lesion: BreastLesion, is_detailed: bool) -> list[KeyImage]:
        return [
            key_image
            for view, finding in lesion.observations
            for key_image in renderers[view].render_named_close_ups(view.name, finding, is_detailed)
        ]

    detailed = sorted(lesions, key=lambda lesion: lesion.review.status != "accepted")[:MAX_KEY_FINDING_COUNT]
    pairs = arrange_views([(view.side, view.projection) for view in study.views])
    all_notes = [
        *report_text.format_coverage_notes(study),
        *notes,
        *(note for view in study.views for note in view.image.source.notes),
        *(
            format_warning(finding, f"finding {finding.review.number} on {view.name}")
            for lesion in lesions
            for view, finding in lesion.observations
        ),
    ]
    write_page(
        path,
        "study_report.html",
        name=name,
        reader=reader,
        study=study,
        cards=cards,
        notes=list(dict.fromkeys(filter(None, all_notes))),
        side_names=SIDE_NAMES,
        hung_pairs=[
            [None if index is None else render_view(study.views[index]) for _, index in pair] for pair in pairs
        ],
        lesions=lesions,
        descriptions=list(map(report_text.format_lesion_description, lesions)),
        close_ups=[render_close_ups(lesion, lesion in detailed) for lesion in lesions],
        report_text=report_text.format_study_text(study, notes),
    )


def write_study_csv(path: StrPath, study: Study, *, name: str = "") -> None:
    """Write a row for each finding of each view. The rows of one lesion have one `id` and `number`."""
    rows = [
        {
            "image": f"{name} {view.name}".strip(),
            "number": finding.review.number,
            **table.build_row(finding, view.image),
            **_build_location_cells(study, lesion),
        }
        for lesion in study.lesions
        for view, finding in lesion.observations
    ]
    table.write_rows(path, (*table.COLUMNS, *_LOCATION_COLUMNS), rows)


def _build_location_cells(study: Study, lesion: BreastLesion) -> dict[str, Any]:
    cells: dict[str, Any] = {"breast_birads": study.get_birads(lesion.side), "density": study.density}
    if location := lesion.location:
        distance_mm = round(location.nipple_distance_mm, 1)
        cells |= {"nipple_distance_mm": distance_mm, "depth": location.depth, "quadrant": location.region}
        cells["clock"] = location.clock
    return cells
