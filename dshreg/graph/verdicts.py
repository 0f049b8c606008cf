"""`report:<case>`, `report` and `gate`."""

import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from doit.exceptions import BaseFail, TaskError, TaskFailed
from doit.task import Task

from dshreg import console
from dshreg.errors import FAILED, NO_VERDICT
from dshreg.files import write_whole
from dshreg.graph.actions import make_task, task_name
from dshreg.graph.session import Session
from dshreg.graph.trials import clean, obtain_now, run_name, trial_name
from dshreg.inputs.document import shown
from dshreg.project import Project, make_ignored
from dshreg.reports import FORMATS, render, terminal
from dshreg.results.runfile import current_causes
from dshreg.results.verdict import RunView, judge, judge_case
from dshreg.text import count, safe_name

Announce = Callable[[Session], None]


def _case_reports(project: Project, case_id: str) -> dict[str, Path]:
    stem = project.reports / "cases" / safe_name(case_id)
    return {"markdown": Path(f"{stem}.md"), "json": Path(f"{stem}.json")}


def suite_reports(project: Project) -> dict[str, Path]:
    return {name: project.reports / file for name, file in FORMATS.items()}


def report_tasks(session: Session) -> list[Task]:
    """Reports are written on every run: ages and the count of reused trials change when nothing else does."""
    comparisons = sum(len(plans) - 1 for plans in session.plans.values())
    tasks = [
        make_task(
            task_name("report", case_id),
            partial(_report_case, session, case_id, comparisons),
            doc="compare the labels of one case",
            task_dep=[run_name(plan) for plan in plans],
            file_dep=[shown(session.run_file(plan)) for plan in plans],
            **_derived(_case_reports(session.project, case_id)),
        )
        for case_id, plans in session.plans.items()
    ]
    whole = make_task(
        "report",
        partial(_report, session, comparisons),
        doc="compare the labels, and write the reports",
        has_subtask=True,
        task_dep=[task.name for task in tasks],
        file_dep=[path for task in tasks for path in task.file_dep],
        **_derived(suite_reports(session.project)),
    )
    return [whole, *tasks]


def _derived(files: dict[str, Path]) -> dict[str, object]:
    paths = files.values()
    return {
        "targets": list(map(shown, paths)),
        "uptodate": [False],
        "clean": [partial(clean, path) for path in paths],
    }


def _compare(session: Session, case_id: str, comparisons: int) -> list[RunView]:
    """A case's runs. Under `gate: significant`, a suspect case gets more trials here, look by look."""
    plans = session.plans[case_id]
    while case_id not in session.compared:
        views = [session.view(plan) for plan in plans]
        looks = (
            [found.look for found in judge_case(views, comparisons).comparisons]
            if plans[0].first_look
            else []
        )
        wanted = [look.wanted if look else 0 for look in looks]
        if not any(wanted) or any(view.errors for view in views):
            session.compared[case_id] = views
            break
        sizes = [max(wanted), *wanted]
        plans = [
            replace(plan, trials=max(plan.trials, size)) for plan, size in zip(plans, sizes, strict=True)
        ]
        obtain_now(
            session,
            [
                (plan, n)
                for plan, view in zip(plans, views, strict=True)
                for n in plan.numbers[len(view.run.trials) :]
            ],
        )
    return session.compared[case_id]


def _report_case(session: Session, case_id: str, comparisons: int) -> None:
    views = _compare(session, case_id, comparisons)
    verdict = judge(views, current_causes(views), comparisons)
    make_ignored(session.project.reports)
    for name, path in _case_reports(session.project, case_id).items():
        write_whole(path, render(name, verdict))


def _report(session: Session, comparisons: int) -> None:
    views = [view for case_id in session.plans for view in _compare(session, case_id, comparisons)]
    session.verdict = judge(views, current_causes(views))
    for view in views:  # `dshreg report` takes each label's latest run
        os.utime(view.file)
    make_ignored(session.project.reports)
    for name, path in suite_reports(session.project).items():
        write_whole(path, render(name, session.verdict))


def print_summary(session: Session) -> None:
    assert session.verdict
    console.result(terminal.summary(session.verdict, suite_reports(session.project)["html"]))


def gate_task(session: Session, announce: Announce) -> Task:
    def gate() -> BaseFail | None:
        if not session.verdict:
            _report(session, sum(len(plans) - 1 for plans in session.plans.values()))
        assert session.verdict
        session.progress.close()
        session.warn_of_other_environments()
        for case in session.verdict.cases:
            for warning in case.warnings:
                console.warn(f"{case.case_id}: {warning}")
        announce(session)
        return ending(session.verdict.exit_code, session.verdict.status)

    report = shown(suite_reports(session.project)["json"])
    doc = "print the summary; fail on a bad status"
    return make_task("gate", gate, doc=doc, task_dep=["report"], file_dep=[report], uptodate=[False])


def shard_gate_task(session: Session) -> Task:
    def gate() -> BaseFail | None:
        session.progress.close()
        results = [session.result(plan, number) for plan, number in trials]
        errors = sum(not result or result.outcome == "error" for result in results)
        reused = sum(bool(result and result.reused) for result in results)
        console.result(
            f"shard {'/'.join(map(str, session.request.shard or ()))}:"
            f" {count(len(results) - reused, 'trial')} run,"
            f" {reused} reused, {count(errors, 'error')}. A shard gives no verdict: merge the stores,"
            " then run again."
        )
        return ending(NO_VERDICT if errors else 0, "errors")

    trials = session.trials()
    names = [trial_name(plan, number) for plan, number in trials]
    return make_task("gate", gate, doc="run this shard's trials", task_dep=names, uptodate=[False])


def ending(code: int, message: str) -> BaseFail | None:
    """doit exits with 1 after a failure, and with 2 after an error."""
    return {FAILED: TaskFailed(message, report=False), NO_VERDICT: TaskError(message, report=False)}.get(code)
