"""Shows the current mammogram's pixel size, and lets the user enter one."""

from typing import Any

from lesioncad.mammo.scores import format_calcification_note
from lesioncad.panel import widgets
from lesioncad.panel.bindings import Controller, connect_action
from lesioncad.panel.image_loader import ImageLoader
from lesioncad.scene import MammoChaosSegLogic
from lesioncad.scene.image_review import ImageReview


class PixelSizeControls:
    def __init__(
        self, controller: Controller, logic: MammoChaosSegLogic, image_loader: ImageLoader, module_ui: Any
    ) -> None:
        self._controller = controller
        self._logic = logic
        self._image_loader = image_loader
        self._spin, self._label = module_ui.pixelSpin, module_ui.pixelLabel
        self._image_key: object = None
        self._applied_mm = 0.0  # as the spin box rounds it
        connect_action(controller, module_ui.pixelButton.clicked, self._apply_pixel_size)
        connect_action(controller, self._spin.valueChanged, self.update)
        self._spin.editingFinished.connect(self._on_editing_finished)

    def find_reviews_without_pixel_size(self) -> list[ImageReview]:
        reviews = self._controller.reviews
        return [review for review in reviews if self._logic.get_mammogram(review.volume).needs_pixel_size]

    def update(self) -> None:
        review = self._controller.current_review
        image = review.image.local_image if review and review.image.get_if_loaded() else None
        if (review, image) != self._image_key:  # otherwise the user may be typing
            self._image_key = review, image
            self._spin.blockSignals(True)
            self._spin.value = float(image.spacing[0]) if image else 0
            self._spin.blockSignals(False)
            self._applied_mm = self._spin.value
        text = ""
        if image is not None:
            column_mm, row_mm, _ = image.spacing
            rows = f"; rows {row_mm:.4g} mm" if abs(row_mm / column_mm - 1) > 1e-3 else ""
            text = f"Source: {image.source.pixel_size_origin}{rows}. {format_calcification_note(image)}".strip()
            if self._spin.value != self._applied_mm:
                text = f"Press Set to use it. Sizes are still by {column_mm:.4g} mm."
        widgets.set_wrapped_text(self._label, text)

    def _on_editing_finished(self) -> None:
        """Apply the value on Enter, but not on loss of focus: the mouse wheel can change it by accident."""
        if self._spin.hasFocus() and (self._spin.value != self._applied_mm or self.find_reviews_without_pixel_size()):
            self._controller.run_action(self._apply_pixel_size)

    def _apply_pixel_size(self) -> None:
        """Apply the value to all images of the study that lack one, or else to the current image."""
        size_mm = self._spin.value
        for review in self.find_reviews_without_pixel_size() or filter(None, [self._controller.current_review]):
            column_mm, row_mm, _ = review.volume.GetSpacing()
            self._logic.set_pixel_size(review.volume, size_mm, size_mm * row_mm / column_mm)
            self._image_loader.invalidate(review)
        self._spin.clearFocus()  # with the focus, the spin box consumes the shortcut keys
