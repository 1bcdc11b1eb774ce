"""Parallel work on many cases, of which a failing one is recorded and skipped."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from lesioncad.errors import InputError
from lesioncad.imaging.case_discovery import redact_directories
from lesioncad.jobs import run_jobs
from lesioncad.progress import ProgressCallback, ignore_progress
from lesioncad.training.mammo.dataset import CaseFiles


@dataclass(frozen=True)
class CaseExecutor:
    workers: int | None = None
    scheduler: str | None = None
    progress: ProgressCallback = ignore_progress
    skipped: dict[str, str] = field(default_factory=dict)  # the error message, by case

    def map_cases[Result](
        self, function: Callable[[CaseFiles], Result], cases: Sequence[CaseFiles], description: str
    ) -> list[Result]:
        """Return `function(case)` in the order of `cases`. Raises InputError if it fails for all of them."""
        self.progress(0, description)
        outcomes: dict[tuple[str, str], Result | Exception] = {}
        for case, outcome in run_jobs(function, cases, workers=self.workers, scheduler=self.scheduler):
            outcomes[case.dataset, case.name] = outcome
            self.progress(len(outcomes) / len(cases), description)
        results, reason = [], "There are none."
        for case in cases:
            if isinstance(outcome := outcomes[case.dataset, case.name], Exception):
                self.skipped[f"{case.dataset}/{case.name}"] = redact_directories(str(outcome), case.image_path)
                reason = f"{case.name}: {outcome}"
            else:
                results.append(outcome)
        if not results:
            raise InputError(f"No case can be used. {reason}")
        return results
