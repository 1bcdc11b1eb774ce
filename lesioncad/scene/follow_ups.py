"""The chains of reviewed CTs in a scene. Each follow-up's review names the scan id of its prior."""

from collections.abc import Sequence
from datetime import date

from lesioncad.errors import InputError
from lesioncad.follow_up.timeline import Timeline, build_timeline
from lesioncad.scene import review_nodes, volumes
from lesioncad.scene.image_review import ImageReview


class MissingPriorError(InputError):
    """A time point is not in the scene, so that neither the baseline nor the nadir is known."""


def find_prior(reviews: Sequence[ImageReview], review: ImageReview) -> ImageReview | None:
    """Return the prior of `review` among `reviews`. Of two copies of that scan, the one with findings is chosen."""
    record = review.state.follow_up
    copies = [other for other in reviews if record and other is not review and other.scan_id == record.prior_scan_id]
    return max(copies, key=lambda other: bool(other.state.findings), default=None)


def get_history(reviews: Sequence[ImageReview], review: ImageReview) -> list[ImageReview]:
    """Return the time points from the baseline to `review`. Raises MissingPriorError if `reviews` lacks one."""
    history = [review]
    while history[0].state.follow_up is not None:
        prior = find_prior(reviews, history[0])
        if prior is None or prior in history:
            raise MissingPriorError(
                f"The prior of {review_nodes.get_node_name(history[0].volume)} is not in the scene, so no response is "
                "computed. Choose its prior again; the links are kept."
            )
        history.insert(0, prior)
    return history


def get_chain(reviews: Sequence[ImageReview], review: ImageReview) -> list[ImageReview]:
    """Return the history of `review`, followed by its later time points."""
    chain = get_history(reviews, review)
    while later := [other for other in reviews if other not in chain and find_prior(reviews, other) is chain[-1]]:
        chain.append(later[-1])
    return chain


def list_prior_candidates(reviews: Sequence[ImageReview], review: ImageReview) -> list[ImageReview]:
    """Return the reviewed scans among `reviews`, except `review`, copies of it and its later time points."""
    excluded = [other for other in reviews if other is review or other.scan_id == review.scan_id]
    for earlier in excluded:
        excluded += [other for other in reviews if other not in excluded and find_prior(reviews, other) is earlier]
    return [
        other
        for other in reviews
        if other not in excluded and (other.state.follow_up or other.state.findings or other.state.detection_run)
    ]


def get_name_and_date(review: ImageReview) -> tuple[str, date | None]:
    return review_nodes.get_node_name(review.volume), volumes.load_source_metadata(review.volume).study_date


def create_timeline(history: Sequence[ImageReview]) -> Timeline:
    return build_timeline([review.state.to_scan(*get_name_and_date(review)) for review in history])
