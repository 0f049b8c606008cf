"""The summary that `gate` prints."""

from collections.abc import Iterator
from pathlib import Path

from tabulate import tabulate

from dshreg.files import tail
from dshreg.inputs.document import shown
from dshreg.results.records import STDERR, seconds_since
from dshreg.results.verdict import RunView, Verdict
from dshreg.text import age, count, one_line


def summary(verdict: Verdict, report: Path) -> str:
    labels = verdict.labels
    rows = [
        [
            one_line(case.case_id),
            *map({view.run.label: _cell(view) for view in case.runs}.get, labels),
            case.status,
        ]
        for case in verdict.cases
    ]
    table = tabulate(rows, ["case", *map(one_line, labels), "status"], disable_numparse=True)
    lines = [
        "",
        table,
        "",
        *details(verdict),
        f"{verdict.status}: {totals(verdict)}",
        f"report: {shown(report)}",
    ]
    return "\n".join(lines)


def _cell(view: RunView) -> str:
    errors = f" ({count(view.errors, 'error')})" if view.errors else ""
    return f"{view.tally.passed}/{len(view.run.trials)}{errors}"


def totals(verdict: Verdict) -> str:
    reused = [
        trial.started_at
        for case in verdict.cases
        for view in case.runs
        for trial in view.run.trials
        if trial.reused
    ]
    oldest = f" (the oldest is {age(seconds_since(min(reused)) or 0)} old)" if reused else ""
    return f"{count(len(verdict.cases), 'case')}, {count(verdict.executed, 'trial')} run, {verdict.reused} reused{oldest}"


def details(verdict: Verdict) -> Iterator[str]:
    for case in verdict.cases:
        lines = [line for view in case.runs for line in _failures(view)]
        if lines:
            yield from (*lines, *(f"  note: {one_line(note)}" for note in case.notes), "")
    yield from (f"note: {one_line(note)}" for note in verdict.notes)


def _failures(view: RunView) -> Iterator[str]:
    """Each distinct failure once, with the trials that had it and the logs of the first."""
    folded: dict[str, list[int]] = {}
    for trial in view.run.trials:
        problems = (
            [f"error: {trial.error}"]
            if trial.error
            else [f"{c.id}: {c.message}" for c in trial.failed_checks]
        )
        for problem in problems:
            folded.setdefault(problem, []).append(trial.trial)
    if not folded:
        return
    yield one_line(f"{view.run.case_id} / {view.run.label}")
    for problem, numbers in list(folded.items())[:10]:
        first, *more = problem.split("\n")
        yield f"  {first} ({'trial' if len(numbers) == 1 else 'trials'} {', '.join(map(str, numbers))})"
        yield from (f"    {line}" for line in more)
        if problem.startswith(("error: ", "runner: ")):
            said = tail(view.trial_file(numbers[0], STDERR), 1000).strip().splitlines()[-5:]
            yield from (f"    | {line}" for line in said)
    yield f"  logs and patch: {shown(view.trial_file(next(iter(folded.values()))[0], '.'))}"
