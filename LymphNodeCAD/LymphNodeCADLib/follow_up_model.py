"""The current scan's position in its patient's timeline, which the follow-up parts of the panel share."""

from lesioncad.follow_up.timeline import AssessedScan, Lesion, Timeline
from lesioncad.panel.bindings import Controller
from lesioncad.review import links
from lesioncad.scene import LymphNodeCADLogic, follow_ups
from lesioncad.scene.image_review import ImageReview


class FollowUpModel:
    def __init__(self, controller: Controller, logic: LymphNodeCADLogic) -> None:
        self.chain: list[ImageReview] = []  # all time points, including those after the current one
        self.timeline = Timeline((), ())  # of `chain`
        self.index = 0  # of the current scan in `chain`
        self.error = ""  # why `chain` is empty although there is a current scan
        self._controller = controller
        self._logic = logic
        self._timeline_key: object = None
        self._absent_lesion_id = ""  # of a lesion that is selected while no finding is

    @property
    def time_point(self) -> AssessedScan | None:
        return self.timeline.time_points[self.index] if self.chain else None

    @property
    def prior(self) -> ImageReview | None:
        return self.chain[self.index - 1] if self.index else None

    @property
    def prior_lesions(self) -> list[Lesion]:
        return self.timeline.get_prior_lesions(self.index)

    @property
    def selected_lesion(self) -> Lesion | None:
        if row := self._controller.selected_row:
            return self.timeline.get_lesion(row.finding)
        return next((lesion for lesion in self.timeline.lesions if lesion.id == self._absent_lesion_id), None)

    def select_absent_lesion(self, lesion: Lesion) -> None:
        self._controller.select_rows([])
        self._absent_lesion_id = lesion.id

    def update(self) -> None:
        """Follow the current review, and pass each lesion's kind, organ and target flag on to the later scans."""
        review = self._controller.current_review
        try:
            self.chain, self.error = follow_ups.get_chain(self._logic.get_reviews(), review) if review else [], ""
        except follow_ups.MissingPriorError as error:
            self.chain, self.error = [], str(error)
        self.index = self.chain.index(review) if review in self.chain else 0
        if self._controller.selection:
            self._absent_lesion_id = ""
        self._update_timeline()
        for index, later in enumerate(self.chain[1:], 1):
            later.amend_state(links.inherit_attributes(later.state, self.timeline.get_prior_lesions(index)))
        self._update_timeline()

    def _update_timeline(self) -> None:
        key = [(review.state, follow_ups.get_name_and_date(review)) for review in self.chain]
        if key != self._timeline_key:
            self._timeline_key = key
            self.timeline = follow_ups.create_timeline(self.chain) if self.chain else Timeline((), ())
