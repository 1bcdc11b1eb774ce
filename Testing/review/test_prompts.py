import numpy as np
import pytest

from lesioncad import Finding, Image
from lesioncad.review import edits
from lesioncad.review.mask_operations import rasterize_stroke
from lesioncad.review.prompts import ReviewPrompts, compute_caliper_prompts

CT = Image(np.zeros((12, 40, 40), np.int16), np.eye(4))
NODE = Finding.from_mask("node", 0.9, CT, rasterize_stroke(CT, [(20, 20, 6)], 4))


def test_a_later_point_removes_only_the_nearby_points_of_the_other_kind():
    earlier = ReviewPrompts(include=((0, 0, 0), (9, 0, 0)), exclude=((1, 1, 0),))
    assert earlier.merge(ReviewPrompts(exclude=((1, 0, 0),))) == ReviewPrompts(((9, 0, 0),), ((1, 1, 0), (1, 0, 0)))


def test_only_a_dragged_caliper_gives_prompts():
    prompts = compute_caliper_prompts(edits.replace_caliper(NODE, "long", ((10, 20, 6), (30, 20, 6))))
    assert np.array(prompts) == pytest.approx(np.array([[(12, 20, 6), (28, 20, 6)], [(8, 20, 6), (32, 20, 6)]]))


def test_a_caliper_of_zero_length_gives_no_prompts():
    assert compute_caliper_prompts(edits.replace_caliper(NODE, "long", ((10, 20, 6), (10, 20, 6)))) == ReviewPrompts()
