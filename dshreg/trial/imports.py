"""Import paths that lead to the user's checkout. Left alone, tests would judge that and not the workspace."""

import glob
import os
import re
import shutil
from collections.abc import Mapping
from functools import cache
from pathlib import Path


def redirected(environ: Mapping[str, str], checkout: Path, workspace: Path) -> dict[str, str]:
    """The variables that must change: each such path becomes the same folder of the workspace."""

    def moved(entry: str) -> str:
        real = Path(entry).resolve()
        inside = os.path.isabs(entry) and real.is_relative_to(checkout)
        return str(there) if inside and (there := workspace / real.relative_to(checkout)).is_dir() else entry

    changed = {}
    for name in ("PYTHONPATH", "NODE_PATH", "RUBYLIB", "PERL5LIB"):
        old = environ[name].split(os.pathsep) if environ.get(name) else []
        installed = _editable_installs(environ.get("PATH", "")) if name == "PYTHONPATH" else ()
        new = [*map(moved, old), *(moved(entry) for entry in installed if moved(entry) != entry)]
        if new != old:
            changed[name] = os.pathsep.join(new)
    return changed


@cache
def _editable_installs(search_path: str) -> tuple[str, ...]:
    """The folders that `pip install -e` has given to the Pythons on PATH."""
    pythons = filter(None, (shutil.which(name, path=search_path) for name in ("python", "python3")))
    prefixes = dict.fromkeys(
        [*(str(Path(python).parents[1]) for python in pythons), os.path.expanduser("~/.local")]
    )
    folders = []
    for site in (
        Path(found)
        for prefix in prefixes
        for found in glob.glob(f"{glob.escape(prefix)}/lib/python*/site-packages")
    ):
        for file in sorted(site.glob("*.pth")):
            folders += re.findall(r"^/.*\S", file.read_text(errors="replace"), re.MULTILINE)
        for file in sorted(site.glob("__editable__*finder.py")):  # setuptools maps each package to its folder
            folders += [
                found[2] for found in re.finditer(r"'(\w+)': '(/[^']*)/\1'", file.read_text(errors="replace"))
            ]
    return tuple(dict.fromkeys(folders))
