"""Merging stores, and deleting from one."""

import contextlib
import os
import shutil
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from dshreg import console
from dshreg.files import remove
from dshreg.plan.keys import differs_only_in_fingerprint
from dshreg.plan.planner import RunPlan
from dshreg.results.records import Grade, seconds_since
from dshreg.store import Kept, Slot, Store
from dshreg.text import digest


def merge(source: Store, target: Store) -> Counter[str]:
    """Count the attempts that were `added`, already `present`, a `second` for their key, or `damaged`."""
    counts: Counter[str] = Counter()
    for theirs in source.slots():
        ours = Slot(str(target.root / os.path.relpath(theirs.path, source.root)))
        with target.lock(ours):
            for name in theirs.attempt_names():
                counts[_merge_attempt(theirs.attempt(name), target, ours, name)] += 1
            for grade in theirs.grades().values():
                _merge_grade(grade, target, ours)
    return counts


def _merge_attempt(kept: Kept | None, target: Store, slot: Slot, name: str) -> str:
    if not kept:
        return "damaged"
    if slot.attempt(name):
        return "present"
    others = slot.attempts()
    with target.staging() as staging:
        staged = shutil.copytree(kept.folder, staging.path / name, copy_function=shutil.copyfile)
        staged.chmod(staged.stat().st_mode | 0o700)
        os.makedirs(slot.path, exist_ok=True)
        remove(f"{slot.path}/{name}")  # a damaged copy of the same
        staged.rename(f"{slot.path}/{name}")
    return "second" if others else "added"


def _merge_grade(grade: Grade, target: Store, slot: Slot) -> None:
    """Where both stores have an answer, the target's stays the answer, and the other is kept beside it."""
    if not (kept := slot.attempt(grade.attempt)) or not grade.key.isalnum():
        return
    own = slot.grade(grade.key)
    if not own or not slot.attempt(own.attempt):
        target.add_grade(slot, kept, grade)
    elif (
        own.attempt != grade.attempt
        and (name := f"grade-{grade.key}.{grade.attempt}.json") not in slot.names()
    ):
        target.add_grade(slot, kept, grade, name)
        if own.outcome != grade.outcome:
            where = os.path.relpath(slot.path, target.root)
            console.warn(
                f"{where} ran twice: this store's {own.outcome} stays the answer;"
                f" the other's {grade.outcome} is kept"
            )


@dataclass(frozen=True)
class Entry:
    slot: Slot
    size: int
    age_seconds: float
    parts: Mapping[str, str]
    """Those of its key; empty if nothing in it is sound."""


def entries(store: Store) -> Iterator[Entry]:
    for slot in store.slots():
        size = sum(file.stat().st_size for file in Path(slot.path).rglob("*") if file.is_file())
        attempts = [kept.attempt for kept in slot.attempts()]
        age = min((seconds_since(attempt.started_at) or 0 for attempt in attempts), default=float("inf"))
        yield Entry(slot, size, age, attempts[0].parts if attempts else {})


def needed(every: list[Entry], plans: Mapping[str, list[RunPlan]] | None) -> set[Slot]:
    """What the suite would reuse here, and would in the shell where it last ran, which may have another agent.

    Without a suite, that is what each label ran last.
    """
    wanted: dict[tuple[str, int], list[Mapping[str, str]]] = {}
    for entry in sorted(every, key=lambda entry: entry.age_seconds):
        folder = os.path.dirname(entry.slot.path)
        for index, plan in enumerate([None] if plans is None else plans.get(folder, [])):
            if not plan or differs_only_in_fingerprint(entry.parts, plan.parts):
                wanted.setdefault((folder, index), [entry.parts, plan.parts if plan else entry.parts])
    keys = {(folder, digest(parts)) for (folder, _), both in wanted.items() for parts in both}
    return {entry.slot for entry in every if (os.path.dirname(entry.slot.path), digest(entry.parts)) in keys}


def surplus(
    every: list[Entry], spared: set[Slot], older_than: float | None, max_size: float | None
) -> list[Entry]:
    """The unneeded entries that are too old, and then the oldest until the store is small enough."""
    size, chosen = sum(entry.size for entry in every), []
    for entry in sorted(every, key=lambda entry: -entry.age_seconds):
        too_old = older_than is not None and entry.age_seconds >= older_than
        if (too_old or (max_size is not None and size > max_size)) and entry.slot not in spared:
            chosen.append(entry)
            size -= entry.size
    return chosen


def delete(store: Store, slot: Slot) -> None:
    with store.lock(slot), store.staging() as staging, contextlib.suppress(FileNotFoundError):
        os.rename(slot.path, staging.path / "deleted")  # all at once, or not at all
