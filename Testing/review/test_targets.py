import pytest

from lesioncad.errors import InvalidArgumentError, LimitExceededError
from lesioncad.review.state import ReviewState
from Testing.review.phantoms import create_sphere, update_finding


def create_targets(*organs):
    """Return a state with one target for each of `organs`, where None stands for a lymph node."""
    state = ReviewState()
    for index, organ in enumerate(organs):
        state = state.add_finding(create_sphere(20 + 30 * index, kind="node" if organ is None else "lesion"))
        state = update_finding(state, index + 1, is_target=True, organ=organ or "")
    return state


@pytest.mark.parametrize(("kind", "radius_mm"), [("node", 6), ("lesion", 3)])
def test_non_measurable_finding_is_rejected_as_a_target(kind, radius_mm):
    with pytest.raises(InvalidArgumentError):
        update_finding(ReviewState().add_finding(create_sphere(20, 0.9, radius_mm, kind)), 1, is_target=True)


@pytest.mark.parametrize("organs", [(None, None, "liver", "liver", "lung"), ("", "", "", None, None)])
def test_targets_within_the_limits_are_accepted(organs):
    assert len(create_targets(*organs).targets) == 5


@pytest.mark.parametrize("organs", [(None,) * 3, ("liver", "Liver", "liver"), (None, None, "a", "a", "b", "c")])
def test_target_over_a_limit_is_rejected(organs):
    with pytest.raises(LimitExceededError):
        create_targets(*organs)


def test_changing_a_targets_organ_respects_the_limit():
    state = create_targets("liver", "liver", "lung")
    with pytest.raises(LimitExceededError):
        update_finding(state, 3, organ="liver")


def test_rejecting_a_finding_clears_its_target_flag():
    assert update_finding(create_targets(None), 1, status="rejected").targets == []
