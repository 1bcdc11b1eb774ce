import pytest

import lesioncad
from lesioncad import LesionSize, TimePoint, assess_responses


def create_time_point(sizes):
    """Keys that start with T are targets, and those that contain N are nodes. A tuple holds a split lesion's parts."""
    lesions = [
        LesionSize(key, diameter_mm, is_nodal="N" in key, is_target=key.startswith("T"))
        for key, parts in sizes.items()
        if key != "progression"
        for diameter_mm in (parts if isinstance(parts, tuple) else [parts])
    ]
    return TimePoint(lesions, has_non_target_progression=sizes.get("progression", False))


CASES = {
    "29% below baseline": ([{"T": 100}, {"T": 71}], "SD"),
    "30% below baseline": ([{"T": 100}, {"T": 70}], "PR"),
    "diameters round half up before the sum": ([{"T": 100}, {"T": 70.5}], "SD"),
    "diameters round down before the sum": ([{"T1": 50, "T2": 50}, {"T1": 35.4, "T2": 35.4}], "PR"),
    "19% above nadir": ([{"T": 100}, {"T": 119}], "SD"),
    "20% above nadir": ([{"T": 100}, {"T": 120}], "PD"),
    "20% but 4 mm above nadir": ([{"T": 20}, {"T": 24}], "SD"),
    "20% and 5 mm above nadir": ([{"T": 25}, {"T": 30}], "PD"),
    "5 mm but under 20% above nadir": ([{"T": 26}, {"T": 31}], "SD"),
    "progression precedes partial response": ([{"T": 100}, {"T": 50}, {"T": 60}], "PR PD"),
    "nadir is not the previous sum": ([{"T": 100}, {"T": 50}, {"T": 56}, {"T": 60}], "PR PR PD"),
    "baseline is the nadir": ([{"T": 100}, {"T": 110}, {"T": 120}], "SD PD"),
    "partial response refers to baseline": ([{"T": 100}, {"T": 80}, {"T": 70}, {"T": 71}], "SD PR SD"),
    "vanished": ([{"T": 20}, {"T": 0}], "CR"),
    "too small to measure": ([{"T": 20}, {"T": 5}], "PR"),
    "node under 10 mm": ([{"TN": 20}, {"TN": 9.49}], "CR"),
    "node of 10 mm": ([{"TN": 20}, {"TN": 9.5}], "PR"),
    "normal nodes whose sum grows": ([{"TN1": 20, "TN2": 20}, {"TN1": 4, "TN2": 4}, {"TN1": 9, "TN2": 9}], "CR CR"),
    "normal node stays in the sum": ([{"TN": 15, "T": 15}, {"TN": 9, "T": 13}], "SD"),
    "split parts are added": ([{"T": 30}, {"T": (18, 18)}], "PD"),
    "merged lesions count once": ([{"T1": 20, "T2": 20}, {"T1": 40, "T2": 0}], "SD"),
    "new lesion": ([{"T": 100}, {"T": 10, "x": 3}], "PD"),
    "new node under 10 mm": ([{"T": 20}, {"T": 20, "N": 9.49}], "SD"),
    "new node of 10 mm": ([{"T": 20}, {"T": 20, "N": 9.5}], "PD"),
    "normal baseline node enlarges": ([{"T": 20, "N": 8}, {"T": 20, "N": 12}], "PD"),
    "normal baseline node is not evaluated": ([{"T": 20, "N": 8}, {"T": 0}], "CR"),
    "non-target progression": ([{"T": 20, "x": 8}, {"T": 0, "x": 30, "progression": True}], "PD"),
    "non-target growth alone": ([{"T": 20, "x": 8}, {"T": 20, "x": 30}], "SD"),
    "non-target remains": ([{"T": 20, "x": 8}, {"T": 0, "x": 8}], "PR"),
    "non-target node remains": ([{"T": 20, "N": 12}, {"T": 0, "N": 10}], "PR"),
    "non-target node is normal": ([{"T": 20, "N": 12}, {"T": 0, "N": 9}], "CR"),
    "non-target is not evaluated, targets vanished": ([{"T": 20, "x": 8}, {"T": 0}], "PR"),
    "non-target is not evaluated, targets stable": ([{"T": 20, "x": 8}, {"T": 20}], "SD"),
    "unmeasured target": ([{"T1": 30, "T2": 20}, {"T1": 59}], "NE"),
    "unmeasured target, others progress": ([{"T1": 30, "T2": 20}, {"T1": 60}], "PD"),
    "unmeasured target, new lesion": ([{"T": 30}, {"x": 6}], "PD"),
    "incomplete sum is no nadir": ([{"T1": 30, "T2": 20}, {"T1": 10}, {"T1": 30, "T2": 20}], "NE SD"),
    "reappearance after CR": ([{"T": 20}, {"T": 0}, {"T": 3}], "CR PD"),
    "reappearance after CR and NE": ([{"T": 20}, {"T": 0}, {}, {"T": 3}], "CR NE PD"),
    "node reaches 10 mm after CR": ([{"TN": 20}, {"TN": 9}, {"TN": 10}], "CR PD"),
    "reappearance after PR": ([{"T1": 20, "T2": 40}, {"T1": 0, "T2": 30}, {"T1": 5, "T2": 30}], "PR PR"),
    "nadir of 0": ([{"T": 20, "x": 8}, {"T": 0, "x": 8}, {"T": 4, "x": 8}, {"T": 5, "x": 8}], "PR PR PD"),
    "no targets": ([{"x": 8}, {"x": 8}, {}, {"x": 0}, {"x": 4}], "non-CR/non-PD NE CR PD"),
    "no baseline lesions": ([{}, {}, {"x": 8}], "NE PD"),
}


@pytest.mark.parametrize(("sizes", "expected"), CASES.values(), ids=CASES)
def test_response_categories(sizes, expected):
    baseline, *responses = assess_responses([create_time_point(entry) for entry in sizes])
    assert baseline.category == "baseline"
    assert [response.category for response in responses] == expected.split()
    assert all(response.reasons for response in responses)


def test_sums_and_percent_changes():
    sizes = [{"T": 60, "TN": 20, "x": 9}, {"T": 30, "TN": 10, "x": 9}, {"T": 30}, {"T": 38, "TN": 12, "x": 9}]
    responses = assess_responses([create_time_point(entry) for entry in sizes])
    assert [(row.sum_mm, row.nadir_sum_mm, row.percent_from_baseline, row.percent_from_nadir) for row in responses] == [
        (80, None, 0, None),
        (40, 80, -50, -50),
        (None, 40, None, None),
        (50, 40, -37.5, 25),
    ]
    assert responses[-1].reasons == ("The sum of diameters, 50 mm, is at least 20% and 5 mm above the nadir of 40 mm.",)


def test_targets_are_those_of_the_baseline():
    baseline = TimePoint([LesionSize("a", 20, is_nodal=True, is_target=True), LesionSize("b", 12)])
    follow_up = TimePoint([LesionSize("a", 12), LesionSize("b", 40, is_target=True)])
    assert assess_responses([baseline, follow_up])[1].sum_mm == 12


@pytest.mark.parametrize("diameter_mm", [-1, float("nan"), float("inf")])
def test_invalid_diameter_is_rejected(diameter_mm):
    with pytest.raises(lesioncad.InputError, match="diameter_mm"):
        LesionSize("a", diameter_mm)


def test_empty_series_is_rejected():
    with pytest.raises(lesioncad.InputError, match="baseline"):
        assess_responses([])
