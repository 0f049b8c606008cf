"""What can be told of a shell command by reading it."""

import os
import re
import shlex
import subprocess
from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import pairwise
from pathlib import Path

# `sh -e` lets `a && b` and `! a` fail unnoticed. This ends the script there too, and keeps `$?` and `set +e`.
_STOP_IF_FAILED = "(exit $?)"


@lru_cache(maxsize=4096)
def words(command: str) -> tuple[str, ...]:
    """The words of a command, those inside quoted commands too, apart from the files that it writes to."""
    tokens = list(_tokens(command))
    written = {token for before, token in pairwise(tokens) if ">" in before and not before.strip("<>&|;()")}
    return tuple(token for token in tokens if token not in written)


def _tokens(command: str) -> Iterator[str]:
    lexer = shlex.shlex(command, posix=True, punctuation_chars=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    try:
        tokens = list(lexer)
    except ValueError:
        tokens = command.split()
    for token in tokens:
        yield token
        if "=" in token:
            yield token.partition("=")[2]
        if token != command and len(token.split()) > 1:
            yield from _tokens(token)


def outside_files(command: str, environ: Mapping[str, str]) -> dict[str, Path]:
    """The existing files that a command names by an absolute path, by the word that names them."""
    found = {}
    for word in [command, *words(command)] if re.search(r"[/$]", command) else ():
        path = os.path.expanduser(re.sub(r"\$\{?(\w+)\}?", lambda match: environ.get(match[1], "\0"), word))
        if (
            path.startswith("/")
            and not path.startswith(("/dev/std", "/dev/fd/", "/proc/"))
            and os.path.isfile(path)
        ):
            found[word] = Path(path)
    return found


def strict(script: str) -> tuple[str, ...]:
    """The command line for a script that fails as soon as one of its lines does."""
    if "\n" in script.strip() and re.search(r"&&|!", script):
        script = "\n".join(_checked(command) for command in _commands(script))
    return ("sh", "-ec", script)


def _checked(command: str) -> str:
    last = command.strip().rpartition("\n")[2]
    is_guard = re.search(r"&&\s*(\{.*)?\bexit\b", last)  # `test && exit 1` means "go on if not"
    return command if is_guard or not last or last[0] == "#" else f"{command}\n{_STOP_IF_FAILED}"


def _commands(script: str) -> Iterator[str]:
    """Split a script between its complete commands. The shell itself says where those end."""
    lines: list[str] = []
    for line in script.split("\n"):
        lines.append(line)
        text = "\n".join(lines)
        in_here_document = "<<" in text and _parses(text + "\n)")
        if not line.endswith("\\") and not in_here_document and _parses(text):
            yield text
            lines = []
    if lines:
        yield "\n".join(lines)


def _parses(script: str) -> bool:
    return subprocess.run(["sh", "-nc", script], capture_output=True, start_new_session=True).returncode == 0
