"""Derives the controller's case from the slice views, and shows each review's markups only over its own image."""

import time
from collections.abc import Callable
from dataclasses import replace

from lesioncad.errors import InputError
from lesioncad.panel import views
from lesioncad.panel.bindings import Controller
from lesioncad.scene import review_nodes
from lesioncad.scene.image_review import ImageReview
from lesioncad.scene.logic import ReviewLogic
from lesioncad.scene.style import DisplayOptions
from lesioncad.scene.volumes import Node

_SYNCHRONIZATION_BUDGET_S = 0.008  # for one review in one update, after which the views are rendered


class CaseTracker:
    def __init__(
        self, controller: Controller, logic: ReviewLogic, get_case_volumes: Callable[[Node], list[Node]]
    ) -> None:
        """`get_case_volumes` returns the volumes that are reviewed with a given one, or none if it is unsupported."""
        self.unsupported_volume: Node | None = None  # a shown volume, while none is supported
        self._controller = controller
        self._logic = logic
        self._get_case_volumes = get_case_volumes
        self._shown_volumes: list[Node] = []
        self._display_options: dict[ImageReview, DisplayOptions] = {}

    def update_case(self) -> None:
        """List the volumes of the layout's views, maximized or not, and the rest of their studies.

        A volume that was just put into a view becomes the current one. A layout without slice views keeps Red's.
        """
        previous_volumes = self._shown_volumes
        volumes = (view.volume for view in views.get_layout_views() or views.get_all_views()[:1])
        self._shown_volumes = [volume for volume in dict.fromkeys(volumes) if volume is not None]
        members = dict.fromkeys(member for volume in self._shown_volumes for member in self._get_case_volumes(volume))
        self.unsupported_volume = None if members else next(iter(self._shown_volumes), None)
        reviews = list(map(self._logic.get_review, members))
        shown_reviews = [review for review in reviews if review.volume in self._shown_volumes]
        new_reviews = [review for review in shown_reviews if review.volume not in previous_volumes]
        current_review = self._controller.current_review
        if len(new_reviews) == 1 or current_review not in reviews:
            current_review = next(iter(new_reviews or shown_reviews), None)
        self._controller.set_case(reviews, current_review)

    def synchronize_reviews(self) -> bool:
        """Advance the synchronization of every review in the scene. Return whether work may remain."""
        has_work, errors = False, {}
        display_options = {review: self._get_display_options(review) for review in self._logic.get_reviews()}
        for review, options in display_options.items():
            if options != self._display_options.get(review):
                review.set_display_options(options)
            try:
                has_work |= _synchronize_within_budget(review)
            except InputError as error:
                errors[review] = str(error)
        self._display_options, self._controller.synchronization_errors = display_options, errors
        return has_work

    def hide_unrelated_markups(self) -> None:
        """Hide the markups of deleted images and of the other module's images that no view shows."""
        review_nodes.hide_unrelated_markups(self._logic.scene, self._logic.image_type.subject, self._shown_volumes)

    def invalidate_display_options(self) -> None:
        self._display_options = {}

    def prepare_display_for_saving(self) -> None:
        """Show all calipers with their labels, for a Slicer that opens the scene without this extension."""
        self._controller.are_markups_hidden = False
        for review in self._logic.get_reviews():
            review.set_display_options(replace(self._get_display_options(review), selected=None))
        self.invalidate_display_options()

    def _get_display_options(self, review: ImageReview) -> DisplayOptions:
        selected_numbers = frozenset(number for owner, number in self._controller.selection if owner is review)
        selected_numbers = self._controller.companion_selection.get(review, selected_numbers)
        view_nodes = [view.node for view in views.get_views_showing(review.volume)]
        if view_nodes:
            view_nodes += review_nodes.get_nodes_by_class(self._logic.scene, "vtkMRMLViewNode")
        view_ids = tuple(node.GetID() for node in view_nodes)
        return DisplayOptions(selected_numbers, view_ids, self._controller.are_markups_hidden)


def _synchronize_within_budget(review: ImageReview) -> bool:
    deadline = time.monotonic() + _SYNCHRONIZATION_BUDGET_S
    while (has_work := review.synchronize_once()) and time.monotonic() < deadline:
        pass
    return has_work
