"""The text of a captured case: short, commented, and made to be edited."""

import posixpath
import re
import shlex
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass

import yaml

from dshreg.capture.conversation import Conversation
from dshreg.capture.rules import Rules
from dshreg.text import printable

_WIDTH = 100


@dataclass(frozen=True)
class Draft:
    id: str
    conversation: Conversation
    repository: str
    commit: str
    cwd: str
    profile: str
    trials: int
    rules: Rules


def case_text(draft: Draft) -> str:
    said = draft.conversation
    source = {"session_id": said.session_id, "turn_id": said.turn_id, "correction": said.correction}
    sections = (
        ["version: 1", _field("id", draft.id)],
        ["source:  # for the reader; the agent is not shown the correction"] * any(source.values())
        + [_field(name, value, 2) for name, value in source.items() if value],
        [
            "fixture:",
            _field("repository", draft.repository, 2) + "  # relative to this file",
            _field("git_ref", draft.commit, 2) + "  # every trial starts here",
            *([_field("cwd", draft.cwd, 2)] if draft.cwd else []),
        ],
        ["runner:", "  adapter: dsh", _field("profile", draft.profile, 2)],
        ["task:", _field("prompt", said.task, 2)],
        ["run:", f"  trials: {draft.trials}", "  pass_policy: all  # or majority, or a fraction such as 2/3"],
        ["checks:  # paths are relative to the repository root", *_checks(draft.rules, draft.cwd)],
    )
    return "\n\n".join("\n".join(lines) for lines in sections if lines) + "\n"


def _checks(rules: Rules, cwd: str) -> Iterator[str]:
    changes = [
        *_list("allow", rules.allow),
        *_list("forbid", rules.forbid),
        *([f"    max_files: {rules.max_files}"] if rules.max_files is not None else []),
        *(["    forbid_dependency_changes: true"] if rules.forbid_dependency_changes else []),
        *(["    forbid_test_deletions: true"] if rules.forbid_test_deletions else []),
    ]
    if changes:
        yield from ("  - id: changes", "    type: diff-path", *changes)
    if rules.forbid_ignored:
        yield from ("  - id: ignored-files", "    type: diff-path", *_list("forbid", rules.forbid_ignored))
        yield "    include_ignored: true"
    if rules.keep:
        tests = "\n".join(f"test -e {shlex.quote(path)}" for path in rules.keep)
        yield from ("  - id: still-there", "    type: command", _field("run", tests, 4))
    for number, command in enumerate(rules.commands, 1):
        yield from (f"  - id: command-{number}", "    type: command", _field("run", command, 4, fold=False))
        yield from [_field("cwd", cwd, 4)] if cwd else []
    if not rules.commands:
        yield "  # An agent that does nothing breaks no rule. To check that the work gets done as well:"
        yield "  # - {id: tests, type: command, run: make test}"


def _list(name: str, items: tuple[str, ...]) -> list[str]:
    return [f"    {name}:", *(f"      - {_inline(item)}" for item in items)] if items else []


def _field(name: str, text: str, indent: int = 0, *, fold: bool = True) -> str:
    """In the first style that reads back as the same text, also with the rest of a file after it."""
    margin = " " * indent
    if printable(text) == text and name in ("prompt", "correction", "run"):
        for block in _blocks(text, f"{margin}  ", fold):
            if _reads_as(f"{margin}{name}: {block}\n\n", {name: text}):
                return f"{margin}{name}: {block}"
    return f"{margin}{name}: {_inline(text)}"


def _blocks(text: str, margin: str, fold: bool) -> Iterator[str]:
    if "\n" not in text and len(text) <= _WIDTH - 20:
        return
    chomp = "" if text.endswith("\n") else "-"
    body = text.removesuffix("\n")
    if fold and "\n" not in body:
        lines = textwrap.wrap(body, _WIDTH, break_long_words=False, break_on_hyphens=False)
        yield f">{chomp}\n" + "\n".join(margin + line for line in lines)
    for indicator in ("", "2"):
        yield f"|{indicator}{chomp}\n" + "\n".join(line and margin + line for line in body.split("\n"))


def _inline(text: str) -> str:
    if printable(text) == text and "\n" not in text:
        for style in (text, "'" + text.replace("'", "''") + "'"):
            if _reads_as(f"key: {style}", {"key": text}):
                return style
    return yaml.safe_dump(text, default_style='"', allow_unicode=True, width=1 << 30).rstrip("\n")


def _reads_as(document: str, data: dict[str, str]) -> bool:
    try:
        return bool(yaml.load(document, Loader=getattr(yaml, "CSafeLoader", yaml.SafeLoader)) == data)
    except (yaml.YAMLError, ValueError, RecursionError):  # `2024-13-45` is a ValueError
        return False


def suggested_id(rules: Rules) -> str:
    """An id that says what the case guards."""
    for verb, paths in (
        ("leave", rules.forbid + rules.forbid_ignored),
        ("only", rules.allow),
        ("keep", rules.keep),
    ):
        if paths and (words := re.findall(r"[^\W_]+", posixpath.basename(paths[0].rstrip("/*")))):
            return "-".join((verb, *words))[:30].rstrip("-")
    if rules.forbid_dependency_changes:
        return "no-new-dependencies"
    return "keep-tests" if rules.forbid_test_deletions else "captured"
