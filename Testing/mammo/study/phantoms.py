"""Views of a breast whose lesions have known 3D positions: (posterior, lateral, superior) mm from the nipple."""

import numpy as np

from lesioncad import Finding, Image
from lesioncad.findings.view_record import ViewRecord
from lesioncad.imaging.image import SourceMetadata
from lesioncad.mammo.study.examination import StudyView
from lesioncad.review.mask_operations import rasterize_stroke

NIPPLE_PIXEL = (120, 100)
# Pixels are 1 mm, and the chest wall is 90 mm behind the nipple.
RECORD = ViewRecord(nipple_pixel=NIPPLE_PIXEL, chest_wall_pixels=(30, 0, 30, 199), image_shape=(200, 150))
_BEAM_ANGLES = {"CC": 0, "XCCL": 0, "MLO": 45, "ML": 90}


def create_image(side, projection):
    return Image(np.zeros((1, 200, 150)), np.diag([-1.0, -1, 1, 1]), SourceMetadata(side=side, view=projection))


def project_position(image, position):
    """Return the RAS position at which `image` shows a 3D position."""
    posterior, lateral, superior = position
    angle = np.radians(_BEAM_ANGLES[image.source.view])
    upward = lateral * np.cos(angle) + superior * np.sin(angle)
    return image.to_ras([NIPPLE_PIXEL[0] - posterior, NIPPLE_PIXEL[1] - upward, 0])


def create_mass(image, position, score=0.9, radius_mm=6, kind="mass", **fields):
    mask = rasterize_stroke(image, [project_position(image, position)], radius_mm)
    return Finding.from_mask(kind, score, image, mask, **fields)


def create_view(side, projection, *positions, record=RECORD):
    image = create_image(side, projection)
    return StudyView(image, [create_mass(image, position) for position in positions], record)
