"""The cases in a command's output directory, with the progress of their reviews."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from lesioncad.errors import InvalidArgumentError
from lesioncad.findings.recist import round_half_up_mm
from lesioncad.review.saved_progress import read_undecided_count

SCENE_NAME = "scene.mrb"


@dataclass(frozen=True)
class WorkItem:
    """One CT, one mammogram, or the views of one study."""

    scene: Path
    score: float | None  # a study's score, or else the best detection score
    finding_count: int
    largest_mm: int  # the longest long axis
    undecided_count: int | None = None  # None until a module has saved the scene

    @property
    def name(self) -> str:
        return self.scene.parent.name

    @property
    def is_done(self) -> bool:
        return self.undecided_count == 0

    @property
    def status(self) -> str:
        return "Done" if self.is_done else "To do" if self.undecided_count is None else f"{self.undecided_count} to do"

    def with_saved_progress(self) -> "WorkItem":
        return replace(self, undecided_count=read_undecided_count(self.scene))


# By column title. Numbers sort in descending order, and unfinished cases come first.
SORT_KEYS: dict[str, Callable[[WorkItem], object]] = {
    "Case": lambda item: item.name.casefold(),
    "Score": lambda item: -(item.score or 0),
    "Findings": lambda item: -item.finding_count,
    "Largest": lambda item: -item.largest_mm,
    "Status": lambda item: (item.is_done, item.undecided_count is None),
}


def read_work_list(output_directory: Path) -> tuple[list[WorkItem], int]:
    """Return the items of `output_directory` by name, and the number of cases without a scene or readable results.

    The list comes from each case's findings.json, because users edit summary.csv in spreadsheets.
    """
    items: dict[Path, WorkItem] = {}
    skipped_count = 0
    for file in sorted(output_directory.glob("[!.]*/findings.json")):
        try:
            item = _read_item(file)
        except (AttributeError, LookupError, OSError, TypeError, ValueError):
            skipped_count += 1
            continue
        earlier = items.get(item.scene, item)
        items[item.scene] = replace(item, largest_mm=max(item.largest_mm, earlier.largest_mm))
    if not items:
        raise InvalidArgumentError(
            f"{output_directory.name} has no case with a {SCENE_NAME}. Choose the -o directory of `lesioncad nodes` or "
            "`lesioncad mammo`, run without --no-scene."
        )
    return sort_items([item.with_saved_progress() for item in items.values()], "Case"), skipped_count


def sort_items(items: Sequence[WorkItem], title: str, is_reversed: bool = False) -> list[WorkItem]:
    return sorted(items, key=SORT_KEYS[title], reverse=is_reversed)  # type: ignore[arg-type]


def find_next_item(items: Sequence[WorkItem], current_scene: Path | None) -> WorkItem | None:
    """Return the first unfinished item after the one of `current_scene`, wrapping at the end, but never that one."""
    start = next((index + 1 for index, item in enumerate(items) if item.scene == current_scene), 0)
    following = [*items[start:], *items[:start]]
    return next((item for item in following if not item.is_done and item.scene != current_scene), None)


def _read_item(file: Path) -> WorkItem:
    contents = json.loads(file.read_bytes())
    findings, study = contents["findings"], contents.get("study", {})
    study_directory = Path(study.get("directory") or file.parent.name)
    scene = file.parent.parent / study_directory / SCENE_NAME
    if study_directory.is_absolute() or ".." in study_directory.parts or not scene.is_file():
        raise FileNotFoundError(scene)
    score = study.get("score", max((finding["score"] for finding in findings if finding["in_region"]), default=None))
    return WorkItem(
        scene,
        None if score is None else float(score),
        int(study.get("lesions", len(findings))),
        max((round_half_up_mm(finding["long_axis_mm"]) for finding in findings), default=0),
    )
