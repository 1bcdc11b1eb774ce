"""Correction of a finding's mask with include and exclude points, in either modality."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from lesioncad.atomic_write import StrPath
from lesioncad.errors import InvalidArgumentError
from lesioncad.findings.finding import Finding
from lesioncad.imaging.image import Image, validate_point
from lesioncad.mammo.refinement import refine_mass
from lesioncad.nodes.refinement import refine_ct_mask


def refine_finding(
    image: Image,
    finding: Finding,
    include: Iterable[ArrayLike] = (),
    exclude: Iterable[ArrayLike] = (),
    *,
    model: StrPath | None = None,
) -> Finding:
    """Segment `finding` again, so that it holds the RAS points `include` and none of `exclude`.

    Give all points so far. The result keeps the finding's id, provenance and review.
    """
    include_ras, exclude_ras = (np.reshape([*map(validate_point, points)], (-1, 3)) for points in (include, exclude))
    if not len(include_ras) + len(exclude_ras):
        return finding
    if any(image.find_voxel_index(point) is None for point in (finding.ras, *include_ras)):
        raise InvalidArgumentError("The finding or an include point lies outside the scan. Place it on the lesion.")
    if finding.lesion_type.modality != "CT":
        return refine_mass(image, finding, include_ras, exclude_ras, model=model)
    mask = refine_ct_mask(image, finding.outline, include_ras, exclude_ras, model)
    if not mask.array.any():
        raise InvalidArgumentError("The exclude points leave no voxel of the finding. Reject it instead.")
    refined = Finding.from_mask(finding.kind, None, image, mask)
    return replace(finding, ras=refined.ras, outline=refined.outline, measurement=refined.measurement)
