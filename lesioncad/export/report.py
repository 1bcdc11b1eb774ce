"""The report: one HTML file with the key images and measurements of an image's findings."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

from lesioncad.atomic_write import StrPath
from lesioncad.export.ct_key_images import render_ct_key_images, render_ct_thumbnail, render_lesion_over_time
from lesioncad.export.html_rendering import write_page
from lesioncad.export.key_image import KeyImage
from lesioncad.findings.finding import Finding
from lesioncad.findings.review import assign_display_numbers
from lesioncad.findings.warning_text import format_warning
from lesioncad.follow_up.timeline import Scan, Timeline, build_timeline
from lesioncad.imaging.image import Image
from lesioncad.mammo.scores import format_calcification_note
from lesioncad.mammo.tile_clustering import TileClustering
from lesioncad.models.card import ModelCard
from lesioncad.review.key_findings import MAX_KEY_FINDING_COUNT, rank_findings
from lesioncad.review.report_text import format_response

NumberedFindings = list[tuple[int, Finding]]


def write_report(
    path: StrPath,
    image: Image,
    findings: Iterable[Finding],
    *,
    name: str = "",
    cards: Sequence[ModelCard] = (),
    notes: Sequence[str] = (),
    clustering: TileClustering | None = None,
    theta: float | None = None,
    reader: str = "",
    timeline: Timeline | None = None,
    prior_images: Sequence[Image] = (),
) -> None:
    """Write the report of `image`. Rejected findings are only counted.

    `cards` describe the models that scored the findings. With a `clustering`, the report shows its map at `theta`, or
    at the automatic threshold if that is None. `reader` is a person's name. `timeline` ends with this CT, and adds the
    earlier sizes and the response; with its earlier CTs as `prior_images`, it also adds key images over time.
    """
    all_findings = assign_display_numbers(findings)
    listed = [(number, finding) for number, finding in all_findings if finding.review.status != "rejected"]
    warnings = [format_warning(finding, f"finding {number}") for number, finding in listed]
    if image.is_mammogram:
        template, context = "mammo_report.html", _build_mammogram_context(image, listed, clustering, theta)
        notes = [*notes, format_calcification_note(image)]
    else:
        timeline = timeline or build_timeline([Scan([finding for _, finding in listed])])
        template, context = "ct_report.html", _build_ct_context([*prior_images, image], listed, timeline)
    write_page(
        path,
        template,
        name=name,
        reader=reader,
        image=image,
        cards=cards,
        notes=list(dict.fromkeys(filter(None, [*image.source.notes, *notes, *warnings]))),
        findings=listed,
        unreviewed_count=sum(finding.review.status == "unreviewed" for _, finding in listed),
        rejected_count=len(all_findings) - len(listed),
        has_suspicion=any(finding.suspicion is not None for _, finding in listed),
        **context,
    )


def _render_finding_images(
    listed: NumberedFindings,
    render_key_images: Callable[[Finding], list[KeyImage]],
    render_thumbnail: Callable[[Finding], KeyImage],
) -> dict[str, Any]:
    """Return `key_images` and `thumbnails` by display number. Targets get key images first, then accepted findings."""
    ranked = rank_findings(listed)
    return {
        "key_images": {number: render_key_images(finding) for number, finding in ranked[:MAX_KEY_FINDING_COUNT]},
        "thumbnails": {number: render_thumbnail(finding) for number, finding in ranked[MAX_KEY_FINDING_COUNT:]},
    }


def _build_ct_context(cts: list[Image], listed: NumberedFindings, timeline: Timeline) -> dict[str, Any]:
    """`cts` ends with the reported CT, and has either that alone or one image for each time point."""
    ct, time_point = cts[-1], timeline.time_points[-1]
    targets = [lesion.first_finding for lesion in timeline.lesions if lesion.is_target]
    key_lesions = timeline.lesions[:MAX_KEY_FINDING_COUNT] if len(cts) > 1 else ()
    return {
        **_render_finding_images(listed, partial(render_ct_key_images, ct), partial(render_ct_thumbnail, ct)),
        "nodes": [finding for _, finding in listed if finding.lesion_type.is_nodal],
        "has_targets": bool(targets),
        "sum_name": "nodal sum" if all(target.lesion_type.is_nodal for target in targets) else "sum of diameters",
        "sum_mm": time_point.response.sum_mm,
        "timeline": timeline,
        "response_text": format_response(time_point),
        "lesion_images": [(lesion, render_lesion_over_time(lesion, timeline, cts)) for lesion in key_lesions],
    }


def _build_mammogram_context(
    mammogram: Image, listed: NumberedFindings, clustering: TileClustering | None, theta: float | None
) -> dict[str, Any]:
    from lesioncad.export.mammogram_key_images import MammogramKeyImages  # it imports Numba

    renderer = MammogramKeyImages(mammogram)
    context = _render_finding_images(listed, renderer.render_close_ups, renderer.render_thumbnail)
    context |= {"overview_image": renderer.render_overview(listed), "clustering": clustering}
    if clustering is not None:
        from lesioncad.export.stability_plots import render_stability_plots  # Matplotlib is slow to import

        theta = clustering.theta if theta is None else theta
        context["theta"] = theta
        context["cluster_map"] = renderer.render_cluster_map(clustering, theta)
        context["plots_url"] = render_stability_plots(clustering, theta)
    return context
