"""The standard display windows of CT."""

from typing import NamedTuple


class CtWindow(NamedTuple):
    width: float  # HU
    level: float  # HU

    @property
    def bounds(self) -> tuple[float, float]:
        """The values shown as black and as white, in HU."""
        return self.level - self.width / 2, self.level + self.width / 2


SOFT_TISSUE_WINDOW = CtWindow(400, 40)
LIVER_WINDOW = CtWindow(150, 80)
LUNG_WINDOW = CtWindow(1500, -600)
