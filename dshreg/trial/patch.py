"""Edits as a patch, and which of them are renames. libgit2 compares two small trees that hold only those files."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import pygit2
from pygit2.enums import DeltaStatus, DiffFind, DiffOption, ObjectType

from dshreg.files import content_digest
from dshreg.redaction import Redactor
from dshreg.results.records import Change
from dshreg.source.objects import FILE, FOLDER, LINK, PROGRAM, encode_tree, init_git_dir
from dshreg.text import some
from dshreg.trial.observe import Edit

MAX_FILE_BYTES = 8 << 20
MAX_TOTAL_BYTES = 32 << 20


@dataclass(frozen=True)
class Compared:
    changes: tuple[Change, ...]
    warnings: tuple[str, ...]


def write_patch(edits: list[Edit], target: Path, scratch: Path, redactor: Redactor) -> Compared:
    init_git_dir(scratch / "compare")
    repository = pygit2.Repository(str(scratch / "compare"))
    left_out = _too_large(edits)
    changes = {edit.path: edit.change() for edit in edits}
    with target.open("wb") as file:
        for diff in _diffs(repository, edits, left_out, redactor):
            for number, delta in enumerate(diff.deltas):
                source, path = os.fsdecode(delta.old_file.raw_path), os.fsdecode(delta.new_file.raw_path)
                if delta.status == DeltaStatus.RENAMED:
                    changes[path] = _moved(changes.pop(source), changes[path])
                if not {source, path} & left_out and (patch := diff[number]):
                    file.write(redactor.binary(patch.data))
    repository.free()
    warning = f"changes.patch leaves out large or special files: {some(sorted(left_out))}"
    return Compared(tuple(changes.values()), (warning,) if left_out else ())


def _diffs(
    repository: pygit2.Repository, edits: list[Edit], left_out: set[str], redactor: Redactor
) -> Iterator[pygit2.Diff]:
    """A file that became a link is diffed apart: libgit2 would pair its halves with other files, as renames."""
    for retyped in (True, False):
        chosen = [edit for edit in edits if _is_retyped(edit) == retyped]
        old = _tree(repository, {edit.path: edit.old for edit in chosen}, left_out, redactor)
        new = _tree(repository, {edit.path: edit.new for edit in chosen}, left_out, redactor)
        diff = old.diff_to_tree(new, flags=DiffOption.SHOW_BINARY)
        if not retyped:
            diff.find_similar(DiffFind.FIND_RENAMES)
        yield diff


def _is_retyped(edit: Edit) -> bool:
    return bool(edit.old and edit.new and edit.old.is_symlink() != edit.new.is_symlink())


def _moved(deleted: Change, added: Change) -> Change:
    return replace(added, status="renamed", old_path=deleted.path, was_blank=deleted.was_blank)


def _too_large(edits: list[Edit]) -> set[str]:
    """The smallest files are taken first, so that one bulky file does not crowd out the rest."""
    left_out, room = set(), MAX_TOTAL_BYTES
    sizes = {edit.path: [_size(side) for side in (edit.old, edit.new) if side] for edit in edits}
    for path in sorted(sizes, key=lambda path: sum(sizes[path])):
        room -= sum(sizes[path])
        if room < 0 or max(sizes[path]) > MAX_FILE_BYTES:
            left_out.add(path)
    return left_out


def _size(path: Path) -> int:
    return path.lstat().st_size if path.is_symlink() or path.is_file() else MAX_TOTAL_BYTES + 1


def _tree(
    repository: pygit2.Repository, files: dict[str, Path | None], left_out: set[str], redactor: Redactor
) -> pygit2.Tree:
    folders: dict[str, dict[str, tuple[str, str]]] = {"": {}}
    for path, file in files.items():
        if file:
            mode, content = _blob(file, path in left_out)
            parent, _, name = path.rpartition("/")
            # Redacted before it is compared: in a binary patch a secret could no longer be found.
            folders.setdefault(parent, {})[name] = mode, str(repository.create_blob(redactor.binary(content)))
            while parent:
                folders.setdefault(parent := parent.rpartition("/")[0], {})
    for folder in sorted(folders, key=len, reverse=True):
        oid = repository.odb.write(ObjectType.TREE, encode_tree(folders[folder]))
        if folder:
            parent, _, name = folder.rpartition("/")
            folders[parent][name] = FOLDER, str(oid)
    return repository[oid].peel(pygit2.Tree)


def _blob(file: Path, stand_in: bool) -> tuple[str, bytes]:
    """A file that is left out is represented by its digest, so that moving it is still a rename."""
    if file.is_symlink():
        return LINK, os.fsencode(os.readlink(file))
    if not file.is_file():
        return FILE, b"special"
    mode = PROGRAM if file.stat().st_mode & 0o100 else FILE
    return mode, content_digest(file).encode() if stand_in else file.read_bytes()
