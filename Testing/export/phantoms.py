"""A CT whose findings have known sizes and positions."""

import numpy as np

from lesioncad import Finding, Image
from lesioncad.findings.review import Review

IJK_TO_RAS = np.array([[-0.8, 0, 0, 40], [0, -0.8, 0, 30], [0, 0, 2, -30], [0, 0, 0, 1]])


def create_ct_with_nodes(*nodes):
    """Each node is (center, radii, Review fields): an ellipsoid of 60 HU in fat."""
    ct = Image(np.full((30, 80, 100), -100, np.int16), IJK_TO_RAS)
    positions = ct.to_ras(np.moveaxis(np.indices(ct.array.shape)[::-1], 0, -1))
    findings = []
    for center, radii, review_fields in nodes:
        inside = (((positions - center) / radii) ** 2).sum(-1) <= 1
        ct.array[inside] = 60
        findings.append(Finding.from_mask("node", 0.75, ct, ct.with_array(inside), review=Review(**review_fields)))
    return ct, findings
