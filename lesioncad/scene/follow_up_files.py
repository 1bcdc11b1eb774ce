"""The time points in an .mrb file: reading and writing them."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from lesioncad.atomic_write import StrPath
from lesioncad.errors import AmbiguousInputError, InvalidArgumentError
from lesioncad.follow_up.timeline import is_recorded
from lesioncad.review.saved_scan import SavedScan
from lesioncad.scene import follow_ups, review_nodes, saving
from lesioncad.scene.coroutines import ProgressCoroutine, run_to_completion, submit_to_thread, wait_for_future
from lesioncad.scene.volume_image import CtImage


def read_history(path: StrPath) -> list[SavedScan]:
    """Return the time points of the one patient in the .mrb file `path`, the baseline first."""
    return run_to_completion(read_history_async(path))


def read_history_async(path: StrPath) -> ProgressCoroutine[list[SavedScan]]:
    """Run `read_history`, with the file extracted and its images converted on threads."""
    extracted = yield from wait_for_future(submit_to_thread(partial(saving.ExtractedScene, path)), "")
    with saving.create_temporary_scene() as scene:
        extracted.import_nodes(scene)
        yield 0, ""
        all_reviews = saving.list_loaded_reviews(scene, path)
        reviews = [review for review in all_reviews if review.image.subject == CtImage.subject]
        priors = [follow_ups.find_prior(reviews, review) for review in reviews]
        histories = [follow_ups.get_history(reviews, review) for review in reviews if review not in priors]
        reviewed = [
            history
            for history in histories
            if any(is_recorded(finding) for review in history for finding in review.state.findings)
        ]
        name = Path(path).name
        if not reviewed:
            raise InvalidArgumentError(f"{name} has no accepted CT finding. Accept the lesions to track, and save it.")
        if len(reviewed) > 1:
            raise AmbiguousInputError(
                f"{name} has {len(reviewed)} reviewed CTs that are not time points of one follow-up. "
                "Save a scene with only the prior."
            )
        scans = []
        for review in reviewed[0]:
            image = yield from review.image.load_async()
            scans.append(SavedScan(review_nodes.get_node_name(review.volume), review.scan_id, image, review.state))
        return scans


def write_history(path: StrPath, history: Sequence[SavedScan]) -> None:
    """Write an .mrb file with every time point of `history`. It opens on the last one."""
    with saving.create_temporary_scene() as scene:
        for scan in history:
            review = saving.add_review(scene, scan.image, scan.state, scan.name)
            review.pin_scan_id(scan.scan_id)
        saving.save_temporary_scene(scene, path, review)
