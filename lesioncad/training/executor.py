"""Running the jobs of a training or an evaluation, with progress."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from lesioncad.jobs import run_jobs
from lesioncad.progress import ProgressCallback, ignore_progress


@dataclass(frozen=True)
class JobExecutor:
    """`worker_count` and `scheduler` are as for `run_jobs`."""

    worker_count: int | None = None
    scheduler: str | None = None
    progress: ProgressCallback = ignore_progress

    def collect_outcomes[Item, Result](
        self, description: str, function: Callable[[Item], Result], items: Sequence[Item]
    ) -> list[Result | Exception]:
        """Return `function(item)`, or the exception that it raised, in the order of `items`."""
        self.progress(0, description)
        outcomes: dict[int, Result | Exception] = {}
        jobs = run_jobs(partial(_call, function), enumerate(items), workers=self.worker_count, scheduler=self.scheduler)
        for (index, _), outcome in jobs:
            outcomes[index] = outcome
            self.progress(len(outcomes) / len(items), description)
        return [outcomes[index] for index in range(len(items))]

    def map[Item, Result](
        self, description: str, function: Callable[[Item], Result], items: Sequence[Item]
    ) -> list[Result]:
        """As `collect_outcomes`, but raise the first exception."""
        results = []
        for outcome in self.collect_outcomes(description, function, items):
            if isinstance(outcome, Exception):
                raise outcome
            results.append(outcome)
        return results


def _call[Item, Result](function: Callable[[Item], Result], indexed_item: tuple[int, Item]) -> Result:
    return function(indexed_item[1])
