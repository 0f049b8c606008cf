"""The tree that a case's agent starts from, before a label lays anything over it."""

import json
from pathlib import Path

from dshreg.errors import DshregError
from dshreg.globs import Globs, is_literal
from dshreg.inputs.case import Case
from dshreg.source import tree
from dshreg.source.objects import FOLDER
from dshreg.source.repository import Commit, Repository

_HOME = ".dsh-regression"


def fixture_tree(case: Case, repository: Repository, commit: Commit) -> tree.Node:
    root: tree.Node = tree.Stored(repository, "", FOLDER, commit.tree)
    if case.fixture.paths:
        root = tree.only(
            root, [path for wanted in case.fixture.paths for path in _matching(case, root, wanted)]
        )
    for path in _unseen(case, repository):
        root = tree.put(root, path, None)
    return root


def _matching(case: Case, root: tree.Node, wanted: str) -> list[str]:
    if tree.lookup(root, plain := wanted.removesuffix("/**")):
        return [plain]
    where = case.document.where("fixture", "paths")
    try:
        found = [] if is_literal(wanted) else list(filter(Globs((wanted,)).covers, tree.files(root)))
    except DshregError as error:
        raise DshregError(f"{where}: {error}") from None
    if not found:
        raise DshregError(
            f"{where}: '{wanted}' is not in the commit {case.fixture.git_ref}; commit it, or correct it"
        )
    return found


def _unseen(case: Case, repository: Repository) -> list[str]:
    """Our own files: the agent must not read its checks, and committing an edit to them must not rerun it."""
    hidden = [source for check in case.checks for source in check.hidden_sources()]
    hidden += [case.reference.patch] if case.reference and case.reference.patch else []
    beside = case.file.parent != repository.root
    files: list[Path] = [
        case.file,
        *(file for file in hidden if beside and file.is_relative_to(case.file.parent)),
    ]
    paths = [str(file.relative_to(repository.root)) for file in files if file.is_relative_to(repository.root)]
    checks = [
        {name: value for name, value in check.meaning.items() if name in _USES_FILES} for check in case.checks
    ]
    used = json.dumps(
        [
            case.fixture.paths,
            case.fixture.cwd,
            case.fixture.setup,
            case.agent.command,
            case.agent.args,
            checks,
        ]
    )
    return [
        *paths,
        f"{_HOME}/suite.yaml" if _HOME in used.replace(str(repository.root / _HOME), "") else _HOME,
    ]


_USES_FILES = ("run", "cwd", "schema", "baseline")
