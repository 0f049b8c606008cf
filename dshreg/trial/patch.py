"""Edits as a patch, and which of them are renames. libgit2 compares two small trees that hold only those files."""

import os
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
    # To libgit2 a file that became a link is a deletion and an addition, and it would pair either with another file.
    retyped = {e.path for e in edits if e.old and e.new and e.old.is_symlink() != e.new.is_symlink()}
    with target.open("wb") as file:
        for paths in (retyped, changes.keys() - retyped):
            old = _tree(repository, {e.path: e.old for e in edits if e.path in paths}, left_out, redactor)
            new = _tree(repository, {e.path: e.new for e in edits if e.path in paths}, left_out, redactor)
            diff = old.diff_to_tree(new, flags=DiffOption.SHOW_BINARY)
            if paths is not retyped:
                diff.find_similar(DiffFind.FIND_RENAMES)
            for number, delta in enumerate(diff.deltas):
                source, path = os.fsdecode(delta.old_file.raw_path), os.fsdecode(delta.new_file.raw_path)
                if delta.status == DeltaStatus.RENAMED:
                    was_blank = changes.pop(source).was_blank
                    changes[path] = replace(
                        changes[path], status="renamed", old_path=source, was_blank=was_blank
                    )
                if not {source, path} & left_out and (patch := diff[number]):
                    file.write(redactor.binary(patch.data))
    repository.free()
    warning = (
        "changes.patch leaves out files that are too large, or are no regular files:"
        f" {some(sorted(left_out))}"
    )
    return Compared(tuple(changes.values()), (warning,) if left_out else ())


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
