"""A CT review as plain sentences for a radiology report."""

from collections.abc import Iterator

from lesioncad.findings.finding import Finding
from lesioncad.findings.recist import round_half_up_mm
from lesioncad.findings.review import assign_display_numbers
from lesioncad.findings.warning_text import format_warning
from lesioncad.follow_up.response import Response
from lesioncad.follow_up.timeline import AssessedScan, Lesion, Timeline
from lesioncad.imaging.image import Image

RESPONSE_NAMES = {
    "CR": "complete response",
    "PR": "partial response",
    "SD": "stable disease",
    "PD": "progressive disease",
    "non-CR/non-PD": "non-CR/non-PD",
    "NE": "not evaluable",
}
_ABSENCE_TEXTS = {"too small": "too small to measure", "merged": "merged with another lesion"}


def format_report_text(ct: Image, timeline: Timeline) -> str:
    """Return a line for each recorded lesion in the last time point of `timeline`, then the sum and the response.

    `ct` is that time point's image. Findings that the reader has not accepted are only counted.
    """
    time_point = timeline.time_points[-1]
    numbers = {finding.id: number for number, finding in assign_display_numbers(time_point.scan.findings)}
    lines = [line for lesion in timeline.lesions for line in _format_lesion(ct, lesion, numbers)]
    undecided_count = sum(
        finding.review.status == "unreviewed" and timeline.get_lesion(finding) is None
        for finding in time_point.scan.findings
    )
    if undecided_count:
        lines.append(f"Unreviewed findings that are not listed: {undecided_count}.")
    summary = [format_sum(time_point.response), format_response(time_point), *time_point.open_items]
    paragraphs = "\n".join(lines) or "No finding was accepted.", "\n".join(filter(None, summary))
    return "\n\n".join(filter(None, paragraphs))


def format_sum(response: Response) -> str:
    """Return a sentence on the sum of diameters and its change, or "" if there are no targets."""
    if response.sum_mm is None:
        return "" if response.baseline_sum_mm is None else "There is no sum of diameters: a target was not measured."
    references = (
        ("baseline", response.baseline_sum_mm, response.percent_from_baseline),
        ("nadir", response.nadir_sum_mm, response.percent_from_nadir),
    )
    changes = "; ".join(
        f"{name} {sum_mm} mm{'' if percent is None else f', {percent:+.1f}%'}"
        for name, sum_mm, percent in references
        if response.category != "baseline"
    )
    return f"Sum of target diameters: {response.sum_mm} mm{changes and f' ({changes})'}."


def format_response(time_point: AssessedScan) -> str:
    """Return a sentence on the response, which says whether the reader has confirmed it, or "" for a baseline."""
    computed, confirmed = time_point.response.category, time_point.confirmed_response
    if computed == "baseline":
        return ""
    if not confirmed:
        return f"Computed RECIST 1.1 response, not confirmed by the reader: {RESPONSE_NAMES[computed]}."
    override = f" (computed: {RESPONSE_NAMES[computed]})" * (confirmed != computed)
    return f"RECIST 1.1 response: {RESPONSE_NAMES[confirmed]}{override}."


def format_site(finding: Finding) -> str:
    """Return a phrase such as "4R lower paratracheal lymph node" or "liver lesion"."""
    if not finding.lesion_type.is_nodal:
        return f"{finding.review.organ} lesion".strip()
    if finding.review.station:
        return f"{finding.review.station} lymph node"
    suggestion = finding.suggested_station and f" (suggested station: {finding.suggested_station})"
    return f"lymph node{suggestion or (finding.region and f' in the {finding.region}')}"


def _format_lesion(ct: Image, lesion: Lesion, numbers: dict[str, int]) -> Iterator[str]:
    *earlier, observation = lesion.observations
    assert observation is not None
    role = " (target)" if lesion.is_target else " (new)" if earlier and earlier[-1] is None else ""
    history = ""
    if earlier and (prior := earlier[-1]):
        history = f"; previously {f'{prior.diameter_mm} mm' if prior.status == 'measured' else prior.status}"
    if not observation.findings:
        status = _ABSENCE_TEXTS.get(observation.status, observation.status)
        yield f"{lesion.name}{role}: {format_site(lesion.first_finding)}, {status}{history}."
    for finding in observation.findings:
        name = f"{finding.lesion_type.display_name} {numbers[finding.id]}{role}"
        parts = len(observation.findings) > 1
        split = f", one of {len(observation.findings)} parts that add up to {observation.diameter_mm} mm" * parts
        sentences = [
            f"{name}: {format_site(finding)}, {_format_size(finding)} ({_format_slice(ct, finding)}){split}{history}.",
            " ".join(finding.review.note.split()),
            format_warning(finding),
        ]
        yield " ".join(filter(None, sentences))


def _format_size(finding: Finding) -> str:
    lengths_mm = {"long": round_half_up_mm(finding.long_axis_mm), "short": round_half_up_mm(finding.short_axis_mm)}
    axis = finding.lesion_type.primary_axis
    return f"{lengths_mm['long']} x {lengths_mm['short']} mm, {axis} axis {lengths_mm[axis]} mm"


def _format_slice(ct: Image, finding: Finding) -> str:
    if numbers := ct.find_slice_numbers(finding.measurement.long_caliper[0]):
        return f"series {numbers[0]}, image {numbers[1]}"
    return f"slice at S {finding.measurement.long_caliper[0][2]:.1f} mm"
