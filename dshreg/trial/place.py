"""Where trials are carried out. `Here` is this process; `dshreg.cluster` has the other kind."""

from pathlib import Path
from typing import Protocol

from dshreg.results.records import Attempt, Grade
from dshreg.source.snapshot import Snapshot
from dshreg.trial import perform
from dshreg.trial.job import Job
from dshreg.trial.workshop import Workshop


class Place(Protocol):
    def perform(
        self, job: Job, snapshot: Snapshot, folder: Path, keep: perform.Keep
    ) -> tuple[Attempt, Grade | None]: ...

    def regrade(self, job: Job, snapshot: Snapshot, folder: Path, attempt: Attempt) -> tuple[Grade, Path]: ...

    def close(self) -> None: ...


class Here:
    def __init__(self, workshop: Workshop) -> None:
        self._workshop = workshop

    def perform(
        self, job: Job, snapshot: Snapshot, folder: Path, keep: perform.Keep
    ) -> tuple[Attempt, Grade | None]:
        return perform.perform(job, self._workshop, snapshot, folder, keep)

    def regrade(self, job: Job, snapshot: Snapshot, folder: Path, attempt: Attempt) -> tuple[Grade, Path]:
        return perform.regrade(job, self._workshop, snapshot, folder, attempt)

    def close(self) -> None:
        """The workshop belongs to the caller."""
