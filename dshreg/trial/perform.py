"""A trial, start to end: from a job and a snapshot to a folder and a grade."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from dshreg.errors import DshregError
from dshreg.results.records import ARCHIVE, PATCH, Attempt, Grade
from dshreg.source.snapshot import Snapshot
from dshreg.trial.agent import run_agent, run_setup
from dshreg.trial.archive import Inexact, unpack_archive
from dshreg.trial.grade import grade_in, stored_evidence
from dshreg.trial.job import Job, Site
from dshreg.trial.scratch import Scratch, path_problem
from dshreg.trial.workshop import Workshop

Keep = Callable[[Attempt], Path]
"""Called as soon as the agent's run is recorded, before any check. Returns where its files are from then on."""


def perform(
    job: Job, workshop: Workshop, snapshot: Snapshot, folder: Path, keep: Keep
) -> tuple[Attempt, Grade | None]:
    with (
        Scratch(workshop.temporary) as scratch,
        workshop.workspace(snapshot, scratch, job.keep_worktree) as workspace,
    ):
        site = Site(job, workspace)
        attempt, evidence = run_agent(site, folder)
        if not evidence:
            return attempt, None
        return attempt, grade_in(site, attempt, replace(evidence, patch=keep(attempt) / PATCH))


def regrade(
    job: Job, workshop: Workshop, snapshot: Snapshot, folder: Path, attempt: Attempt
) -> tuple[Grade, Path]:
    """Rebuild the workspace that the agent left, and grade it. Also gives its path. Raises Inexact."""
    with (
        _scratch_for(attempt, workshop) as scratch,
        workshop.workspace(snapshot, scratch, job.keep_worktree) as workspace,
    ):
        site = Site(job, workspace)
        if job.setup:  # for what it does outside the workspace; inside, the archive has what the agent saw
            if fault := run_setup(site):
                raise DshregError(fault.message)
            workspace.reset()
        unpack_archive(folder / ARCHIVE, workspace.root)
        return grade_in(site, attempt, stored_evidence(attempt, folder)), workspace.root


def _scratch_for(attempt: Attempt, workshop: Workshop) -> Scratch:
    if not attempt.names_worktree:
        return Scratch(workshop.temporary)
    if problem := path_problem(attempt, workshop.temporary):
        raise Inexact(problem)
    home = Path(attempt.worktree).parent
    try:
        return Scratch(workshop.temporary, home.name)
    except FileExistsError:
        raise DshregError(
            f"{home} is in the way of grading this trial again; remove that kept worktree"
        ) from None
