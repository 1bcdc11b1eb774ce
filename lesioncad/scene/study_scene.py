"""Writing a mammographic study as one scene."""

from dataclasses import replace
from uuid import uuid4

from lesioncad.atomic_write import StrPath
from lesioncad.mammo.study.examination import Study
from lesioncad.review.state import DetectionRun
from lesioncad.scene import mammography_study, saving


def write_study_scene(path: StrPath, study: Study, name: str, detection_run: DetectionRun) -> None:
    """Write an .mrb file with a volume and a review for each view, which MammoChaosSeg hangs together."""
    study_id = uuid4().hex
    with saving.create_temporary_scene() as scene:
        reviews = []
        for view in study.views:
            state = replace(saving.create_review_state(view.findings, detection_run), view_record=view.record)
            reviews.append(saving.add_review(scene, view.image, state, f"{name} {view.name}"))
            reviews[-1].volume.SetAttribute(mammography_study.STUDY_ATTRIBUTE, study_id)
        saving.save_temporary_scene(scene, path, max(reviews, key=lambda review: len(review.state.findings)))
