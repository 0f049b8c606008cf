"""An exact archive of all that differs from a fresh checkout: ignored files, modes, empty folders and `.git` too."""

import contextlib
import os
import re
import shutil
import stat
import tarfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen

from dshreg.files import chunks, make_way, remove
from dshreg.redaction import Redactor
from dshreg.source.git import git, private_environment
from dshreg.trial.exempt import CACHES
from dshreg.trial.scan import Manifest, differing, is_folder
from dshreg.trial.workspace import Workspace

MAX_BYTES = 64 << 20
_DELETED = tarfile.CHRTYPE
_TYPES = {stat.S_IFREG: tarfile.REGTYPE, stat.S_IFDIR: tarfile.DIRTYPE, stat.S_IFLNK: tarfile.SYMTYPE}
_LOOSE_OBJECT = re.compile(r"(^|/)objects/[0-9a-f]{2}/[0-9a-f]{38,62}$")
_PACK = re.compile(r"(^|/)objects/pack/[^/]*\.pack$")


class Inexact(Exception):
    """Why no archive can stand for the workspace."""


def write_archive(workspace: Workspace, final: Manifest, target: Path, redactor: Redactor) -> bool:
    """Returns whether what it holds names the workspace's own path, as a virtual environment does."""
    root, paths = workspace.root, differing(workspace.fresh, final)
    present = [path for path in paths if path in final]
    if any(stat.S_IFMT(final[path][0]) not in _TYPES for path in present):
        raise Inexact("the workspace held a socket or a pipe")
    if sum(512 + (0 if is_folder(final[path]) else final[path][3]) for path in present) > MAX_BYTES:
        raise Inexact(f"what setup and the agent wrote is over the archive limit of {MAX_BYTES >> 20} MB")
    if redactor.found_in(chunk for path in paths for chunk in _readable(root, path, path in final)):
        raise Inexact("the workspace held a secret, which is never archived")
    # Deletions, then folders, then files from old to new: unpacked in this order, `make` sees what it saw.
    order = sorted(paths, key=lambda path: (len(final.get(path, ())), final.get(path, ())[2:3]))
    with tarfile.open(target, "w:gz", compresslevel=1) as archive:
        for path in order:
            _add(archive, root, path, final[path][0] if path in final else None)
    lasting = [path for path in present if not {"__pycache__", *CACHES[:3]} & set(path.split("/"))]
    own_path = Redactor(frozenset([root.parent.name]))
    return own_path.found_in(chunk for path in lasting for chunk in _content(root / path))


def _add(archive: tarfile.TarFile, root: Path, path: str, mode: int | None) -> None:
    member = tarfile.TarInfo(path)
    member.type = _DELETED if mode is None else _TYPES[stat.S_IFMT(mode)]
    member.mode = stat.S_IMODE(mode or 0)
    if member.issym():
        member.linkname = os.readlink(root / path)
    if not member.isreg():
        archive.addfile(member)
        return
    member.size = (root / path).stat().st_size
    with (root / path).open("rb") as file:
        archive.addfile(member, file)


def _content(file: Path) -> Iterator[bytes]:
    if file.is_symlink():
        yield os.fsencode(os.readlink(file))
    elif file.is_file():
        yield from chunks(file)


def _readable(root: Path, path: str, present: bool) -> Iterator[bytes]:
    """All that could be read from a member, including what git has compressed."""
    yield os.fsencode(path)
    if not present:
        return
    yield from _content(root / path)
    if _LOOSE_OBJECT.search(path) and (root / path).is_file():
        yield from _inflated((root / path).read_bytes())
    if _PACK.search(path):
        yield from _every_object((root / path).parents[2])


def _inflated(data: bytes) -> Iterator[bytes]:
    inflater = zlib.decompressobj()
    with contextlib.suppress(zlib.error):
        while not inflater.eof and (chunk := inflater.decompress(data, 1 << 20)):
            yield chunk
            data = inflater.unconsumed_tail


def _every_object(git_dir: Path) -> Iterator[bytes]:
    command = ["git", f"--git-dir={git_dir}", "cat-file", "--batch-all-objects", "--batch"]
    with Popen(
        command, stdout=PIPE, stderr=DEVNULL, env=private_environment(), start_new_session=True
    ) as reader:
        while reader.stdout and (chunk := reader.stdout.read(1 << 20)):
            yield chunk


def unpack_archive(source: Path, root: Path) -> None:
    """Lay an archive over a fresh checkout. Nothing is ever written through a link."""
    folders: dict[Path, int] = {}
    with tarfile.open(source) as archive:
        for member in archive:
            if member.name.startswith("/") or ".." in member.name.split("/"):
                raise Inexact(f"the archive names {member.name}, outside the workspace")
            path = root / member.name
            if member.type == _DELETED:
                if path.parent.resolve() == path.parent:
                    remove(path)
            elif member.isdir():
                if path.resolve() != path or not path.is_dir():
                    make_way(root, member.name).mkdir()
                folders[path] = member.mode
            elif member.issym():
                make_way(root, member.name).symlink_to(member.linkname)
            elif content := archive.extractfile(member):
                with make_way(root, member.name).open("wb") as file:
                    shutil.copyfileobj(content, file)
                path.chmod(member.mode | 0o400)
        index_replaced = ".git/index" in archive.getnames()
    for folder, mode in folders.items():
        folder.chmod(mode | 0o700)
    if index_replaced:  # it records the times of files that have just been written anew
        env = private_environment() | {"GIT_DIR": str(root / ".git")}
        git(root, "-c", "core.fsmonitor=false", "update-index", "-q", "--refresh", env=env, ok=(0, 1, 128))
