"""Each label's latest run, for a report that names no files."""

from collections.abc import Sequence
from pathlib import Path

from dshreg import console
from dshreg.cause.components import PROBE_PREFIX
from dshreg.errors import DshregError, did_you_mean
from dshreg.inputs.suite import load_suite
from dshreg.project import Project
from dshreg.results.comparable import refuse_unless_comparable
from dshreg.results.runfile import RUN_FILE, read_own_run
from dshreg.results.verdict import RunView
from dshreg.text import safe_name


def latest_runs(project: Project, case_ids: Sequence[str] = ()) -> list[RunView]:
    folders = {folder.name: folder for folder in sorted(project.runs.glob("*/"))}
    for name in [name for name in case_ids if safe_name(name) not in folders]:
        raise DshregError(
            f"{name}: no such run.json, and no case of that id has run; {did_you_mean(name, folders)}"
        )
    order = list(load_suite(project.suite).labels) if project.suite.exists() else []
    chosen = [folders[safe_name(name)] for name in case_ids] or folders.values()
    if not (views := [view for folder in chosen for view in latest_of_case(folder, order)]):
        raise DshregError(f"{project.runs}: nothing has run yet; start with `dshreg run`")
    return views


def latest_of_case(folder: Path, order: list[str]) -> list[RunView]:
    """The baseline is the suite's first label, else the one called `baseline`, else the one that ran first."""
    files = sorted(folder.glob(f"*/{RUN_FILE}"), key=lambda file: file.stat().st_mtime_ns)
    views = [
        view
        for file in files
        if not file.parent.name.startswith(PROBE_PREFIX) and (view := read_own_run(file))
    ]
    began = {
        view.run.label: view.run.started_at
        for view in sorted(views, key=lambda v: v.run.started_at, reverse=True)
    }
    latest = [
        view for view in {view.run.label: view for view in views}.values() if _still_current(view, views[-1])
    ]
    ranks = [*order, "baseline"]
    return sorted(
        latest,
        key=lambda v: (ranks.index(v.run.label) if v.run.label in ranks else len(ranks), began[v.run.label]),
    )


def _still_current(view: RunView, newest: RunView) -> bool:
    try:
        refuse_unless_comparable(view.run, newest.run)
    except DshregError as refusal:
        console.warn(f"'{view.run.label}' is left out. {refusal}")
        return False
    return True
