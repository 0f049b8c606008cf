import argparse
import contextlib
import os
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from dshreg import console
from dshreg.errors import DshregError
from dshreg.graph.session import Session
from dshreg.plan.fingerprint import EXECUTABLE, MISSING
from dshreg.plan.matrix import Request, load_matrix
from dshreg.project import Project
from dshreg.results.runfile import RUN_FILE, read_own_run
from dshreg.store import Slot, Store
from dshreg.text import count
from dshreg.upkeep import delete, entries, surplus

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800, "": 86400}
_BYTES = {"": 1, "b": 1} | {
    prefix + suffix: 1024**power for power, prefix in enumerate("kmgt", 1) for suffix in ("", "b", "ib")
}


def _amount(option: str, units: dict[str, int], example: str) -> Callable[[str], float]:
    def parse(text: str) -> float:
        found = re.fullmatch(r"([0-9]+(?:\.[0-9]+)?) ?([a-z]*)", text.lower())
        if not found or found[2] not in units:
            raise DshregError(f"{option} is '{text}'; write it as in {example}")
        return float(found[1]) * units[found[2]]

    return parse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    older_than, max_size = (
        _amount("--older-than", _SECONDS, "30d or 12h"),
        _amount("--max-size", _BYTES, "500MB or 2GB"),
    )
    parser.add_argument("--older-than", type=older_than, metavar="AGE", help="such as 30d or 12h")
    parser.add_argument("--max-size", type=max_size, metavar="SIZE", help="such as 2GB; the oldest go first")
    parser.add_argument("-n", "--dry-run", action="store_true", help="only say what would go")
    parser.add_argument("--suite", type=Path, metavar="F", help="the suite whose trials stay")
    parser.add_argument(
        "--sample", action="append", default=[], metavar="NAME", help="this sample's trials stay too"
    )


def main(args: argparse.Namespace) -> int:
    if args.older_than is None and args.max_size is None:
        raise DshregError("say what may go, with --older-than 30d or --max-size 2GB")
    project = Project.around(Path.cwd())
    store = Store(project.store)
    needed = (
        _of_suite(project, args.suite, args.sample)
        if args.suite or project.suite.exists()
        else _of_latest_runs(project)
    )
    every = list(entries(store))
    chosen = surplus(every, needed, args.older_than, args.max_size)
    for entry in chosen:
        if args.dry_run:
            console.result(f"would delete {os.path.relpath(entry.slot.path, store.root)}")
        else:
            delete(store, entry.slot)
    freed = sum(entry.size for entry in chosen)
    left = sum(entry.size for entry in every) - freed
    verb = "would delete" if args.dry_run else "deleted"
    console.result(
        f"{verb} {count(len(chosen), 'trial')} ({freed / 2**20:.1f} MB);"
        f" {len(every) - len(chosen)} stay ({left / 2**20:.1f} MB)"
    )
    if args.max_size is not None and left > args.max_size:
        console.warn("the store stays over --max-size, since the current suite needs what is left")
    return 0


def _of_suite(project: Project, suite: Path | None, samples: list[str]) -> Callable[[Slot], bool]:
    """Every trial, of any number, that a label of the suite would reuse now."""
    matrix = load_matrix(project, Request(suite=suite))
    request = Request(suite=suite, labels=tuple(matrix.suite.labels) if matrix.suite else ())
    plans = {}
    for sample in ("", *samples):
        with contextlib.closing(Session(project, replace(request, sample=sample))) as session:
            for plan in (plan for of_case in session.plans.values() for plan in of_case):
                if plan.fingerprint.parts.get(EXECUTABLE) == MISSING:
                    raise DshregError(
                        f"the agent of '{plan.config.name}' is not installed,"
                        " so its trials cannot be told from old ones; install it"
                    )
                plans[session.store.label_folder(plan.case.id, plan.config.name), sample] = plan

    def needed(slot: Slot) -> bool:
        found = (plans.get((os.path.dirname(slot.path), sample)) for sample in ("", *samples))
        return any(plan and plan.key(slot.number) == slot.key for plan in found)

    return needed


def _of_latest_runs(project: Project) -> Callable[[Slot], bool]:
    """Without a suite, what is needed is what each label ran last."""
    files = sorted(project.runs.glob(f"*/*/{RUN_FILE}"), key=lambda file: file.stat().st_mtime_ns)
    latest = {(view.run.case_id, view.run.label): view.run for file in files if (view := read_own_run(file))}
    keys = {trial.key for run in latest.values() for trial in run.trials}
    return lambda slot: slot.key in keys
