"""A study's report as plain text, to paste into a reporting system."""

from collections.abc import Sequence

from lesioncad.findings.recist import round_half_up_mm
from lesioncad.mammo.scores import format_calcification_note
from lesioncad.mammo.study.examination import SIDE_NAMES, BreastLesion, Study

_DENSITY_DESCRIPTIONS = {
    "A": "almost entirely fatty",
    "B": "scattered fibroglandular tissue",
    "C": "heterogeneously dense",
    "D": "extremely dense",
}


def format_study_text(study: Study, notes: Sequence[str] = ()) -> str:
    """Return the density and each breast's lesions and category. Rejected lesions and scores are omitted."""
    lines = [f"Mammography: {', '.join(view.name for view in study.views)}."]
    if study.density:
        origin = "" if study.reader_density else " (the model's estimate)"
        lines.append(f"Density {study.density}: {_DENSITY_DESCRIPTIONS[study.density]}{origin}.")
    for side in study.sides:
        lesions = [lesion for lesion in study.lesions if lesion.side == side and lesion.review.status != "rejected"]
        category = f" BI-RADS {birads}." if (birads := study.get_birads(side)) else ""
        heading = f"{SIDE_NAMES[side].capitalize()} breast" if side else "Side unknown"
        lines += [
            "",
            f"{heading}:{category}",
            *(map(format_lesion_text, lesions) if lesions else ["Nothing is marked."]),
        ]
    if all_notes := [*format_coverage_notes(study), *notes]:
        lines += ["", *dict.fromkeys(all_notes)]
    return "\n".join(lines) + "\n"


def format_coverage_notes(study: Study) -> list[str]:
    names = [view.name for view in study.views if not view.was_searched]
    notes = [f"Detect has not run on {', '.join(names)}: only what the reader marked there is listed."] if names else []
    return [*notes, *filter(None, (format_calcification_note(view.image) for view in study.views))]


def format_lesion_description(lesion: BreastLesion) -> str:
    """Return the descriptors and the type, such as "Irregular, spiculated mass"."""
    lesion_type = lesion.finding.lesion_type
    descriptors = ", ".join(filter(None, (getattr(lesion.review, name) for name in lesion_type.descriptors)))
    return f"{descriptors} {lesion_type.display_name}".strip().capitalize()


def format_lesion_text(lesion: BreastLesion, with_note: bool = True) -> str:
    finding, review = lesion.finding, lesion.review
    size = f"{round_half_up_mm(finding.long_axis_mm)} x {round_half_up_mm(finding.short_axis_mm)} mm"
    parts = [format_lesion_description(lesion), size, lesion.location.format_text() if lesion.location else ""]
    names = [view.name for view, _ in lesion.observations]
    sentences = [
        f"{review.number}. {', '.join(filter(None, parts))}.",
        f"Marked on {' and '.join(names)}{' only' * (len(names) == 1)}.",
        f"BI-RADS {review.birads}." if review.birads else "",
        "Not reviewed." if review.status == "unreviewed" else "",
        review.note if with_note else "",
    ]
    return " ".join(filter(None, sentences))
