"""Merging stores, and deleting from one."""

import contextlib
import os
import shutil
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from dshreg import console
from dshreg.files import remove
from dshreg.results.records import Grade, seconds_since
from dshreg.store import Kept, Slot, Store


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


def entries(store: Store) -> Iterator[Entry]:
    for slot in store.slots():
        size = sum(file.stat().st_size for file in Path(slot.path).rglob("*") if file.is_file())
        ages = [seconds_since(kept.attempt.started_at) or 0 for kept in slot.attempts()]
        yield Entry(slot, size, min(ages, default=float("inf")))  # one with nothing sound goes first


def surplus(
    every: list[Entry], needed: Callable[[Slot], bool], older_than: float | None, max_size: float | None
) -> list[Entry]:
    """The unneeded entries that are too old, and then the oldest until the store is small enough."""
    size, chosen = sum(entry.size for entry in every), []
    for entry in sorted(every, key=lambda entry: -entry.age_seconds):
        too_old = older_than is not None and entry.age_seconds >= older_than
        if (too_old or (max_size is not None and size > max_size)) and not needed(entry.slot):
            chosen.append(entry)
            size -= entry.size
    return chosen


def delete(store: Store, slot: Slot) -> None:
    with store.lock(slot), store.staging() as staging, contextlib.suppress(FileNotFoundError):
        os.rename(slot.path, staging.path / "deleted")  # all at once, or not at all
