"""Passes only if every test in tests.json ran and passed. It starts at the workspace's root.

Its arguments are the programs that the tests need, or the user's test command. The runner's output goes to
stdout. Only our own words go to stderr, where `NAME: command not found` makes the trial an error.
"""

from __future__ import annotations

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn
from xml.etree import ElementTree

HERE = Path(__file__).absolute().parent


@dataclass(frozen=True)
class Spec:
    runner: str
    targets: list[str]
    tests: list[str]
    new: list[str]
    restore: list[str]
    keep: list[str]
    delete: list[str]


@dataclass(frozen=True)
class Outcome:
    names: list[str]
    """What a record may call this test; the last is the bare name."""
    groups: list[str]
    """Its file and its class."""
    status: str


def missing(program: str) -> NoReturn:
    print(f"{program}: command not found", file=sys.stderr)
    sys.exit(127)


def require(program: str) -> None:
    if not shutil.which(program):
        missing(program if os.path.isabs(program) else os.path.basename(program))


def run(program: str, *args: str | Path) -> str:
    """Shows the output, and returns it. A pipe would wait for any daemon that a build leaves behind."""
    require(program)
    with tempfile.TemporaryFile() as log:
        subprocess.run([program, *args], stdout=log, stderr=subprocess.STDOUT)
        log.seek(0)
        said = log.read()
    sys.stdout.buffer.write(said)
    return said.decode(errors="replace")


def restore(spec: Spec, scratch: Path) -> None:
    """Undo the agent's edits to the tests that were not laid in, their helpers and their settings."""

    def git(*args: str, paths: Iterable[str] = ()) -> set[str]:
        done = subprocess.run(
            ["git", "--literal-pathspecs", *args],
            input=b"".join(os.fsencode(path) + b"\0" for path in paths),
            env={**os.environ, "GIT_INDEX_FILE": str(scratch / "index")},
            stdout=subprocess.PIPE,
        )
        if done.returncode:
            sys.exit("the original tests cannot be restored from the workspace's git repository")
        return set(os.fsdecode(done.stdout).split("\0")[:-1])

    git("read-tree", os.environ["DSH_REGRESSION_BASE_COMMIT"])
    original = git("ls-files", "-z", "--", *spec.restore) - set(spec.keep)
    # Ignored files stay, as setup may have built them; settings do not, since .gitignore is the agent's.
    added = git("ls-files", "-z", "--others", "--exclude-standard", "--", *spec.restore)
    added |= {path for path in spec.restore if os.path.isfile(path)} - original
    for path in added - set(spec.keep):
        remove(Path(path))
    git("checkout-index", "--force", "-z", "--stdin", paths=original)
    for path in spec.delete:
        remove(Path(path))


def remove(path: Path) -> None:
    if Path.cwd() not in (path.parent.resolve() / path.name).parents:  # a link leads out of the workspace
        return
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    elif os.path.lexists(path):
        path.unlink()


def python(spec: Spec, scratch: Path) -> list[Outcome]:
    (results := scratch / "results").touch()
    require(sys.argv[1])
    probe = shutil.copy(HERE / "probe.py", scratch)  # there, it imports nothing that the agent left beside it
    subprocess.run([sys.argv[1], probe, HERE / "tests.json", results], stderr=subprocess.STDOUT)
    lines = map(json.loads, results.read_text().split("\n")[:-1])
    outcomes = list({key: Outcome(*rest) for key, *rest in lines}.values())
    if outcomes and outcomes[0].status == "not installed":
        missing(outcomes[0].names[0])
    return outcomes


def maven(spec: Spec, scratch: Path) -> list[Outcome]:
    for stale in ("surefire-reports", "test-classes"):
        for folder in list(Path().glob(f"**/target/{stale}")):
            remove(folder)
    lenient = ("failIfNoTests=false", "surefire.failIfNoSpecifiedTests=false", "maven.test.failure.ignore")
    chosen = ",".join(spec.targets)
    only = [f"-Dtest={chosen}"] if len(chosen) < 100_000 else []  # the limit of one argument
    said = run("mvn", "--batch-mode", "test", *only, *(f"-D{flag}" for flag in lenient))
    unreachable = (
        r"^\[(?:ERROR|FATAL)\].*(?:Could not transfer|offline mode and the) artifact [^:\s]+:([^:\s]+)"
    )
    if found := re.search(unreachable, said, re.MULTILINE):
        missing(found[1])
    return list(junit(Path().glob("**/target/surefire-reports/TEST-*.xml")))


def ctest(spec: Spec, scratch: Path) -> list[Outcome]:
    for program in sys.argv[1:]:
        require(program)
    build, report = scratch / "build", scratch / "report.xml"
    said = run("cmake", "-S", ".", "-B", build, "-G", "Unix Makefiles")
    if found := re.search(r"No CMAKE_(C|CXX)_COMPILER could be found", said):
        missing("cc" if found[1] == "C" else "c++")
    # Records have CTest's names in lower case.
    spelled = {
        name.lower(): name
        for name in re.findall(r"Test +#\d+: (.+)", run("ctest", "--test-dir", build, "-N"))
    }
    names = [spelled.get(name.lower(), name) for name in spec.targets]
    known = set(re.findall(r"^\.\.\. (\S+)", run("make", "-C", build, "help"), re.MULTILINE))
    run(
        "make",
        "-C",
        build,
        "--keep-going",
        f"-j{os.cpu_count() or 1}",
        *(names if known >= set(names) else ()),
    )
    pattern = "^(" + "|".join(map(re.escape, names)) + ")$"
    only = ["-R", pattern] if len(pattern) < 10_000 else []
    run("ctest", "--test-dir", build, "--output-on-failure", "--output-junit", report, *only)
    found_tests = junit([report] if report.exists() else [])
    return [Outcome([*map(str.lower, test.names), *test.names], [], test.status) for test in found_tests]


def command(spec: Spec, scratch: Path) -> list[Outcome]:
    (reports := scratch / "reports").mkdir()
    values = {"{tests}": shlex.join(spec.targets), "{reports}": shlex.quote(str(reports))}
    script = scratch / "command.sh"  # a long list of tests would not fit into `sh -c`
    script.write_bytes(
        os.fsencode(re.sub(r"\{(tests|reports)\}", lambda found: values[found[0]], sys.argv[1]))
    )
    said = run("sh", script)
    outcomes = list(junit(reports.rglob("*.xml")))
    absent = (
        r"command\.sh: (?:line )?\d+: (\S+): (?:command )?not found$|^\S*python[\d.]*: No module named (\w+)$"
    )
    if not outcomes and (found := re.search(absent, said, re.MULTILINE)):
        missing(found[1] or found[2])
    return outcomes


def junit(reports: Iterable[Path]) -> Iterator[Outcome]:
    for report in reports:
        try:
            cases = list(ElementTree.parse(report).iter("testcase"))
        except ElementTree.ParseError:
            sys.exit(f"the report {report.name} is not whole")
        for case in cases:
            owner, name = case.get("classname", ""), case.get("name", "")
            marks = {child.tag for child in case} | {case.get("status", "")}
            skipped = "skipped" if marks & {"skipped", "notrun", "disabled"} else "passed"
            names = [f"{owner}{joint}{name}" for joint in (".", "#", ":", "::", " > ")]
            yield Outcome(
                [*names, name, re.split(r"[(\[]", name)[0]],
                [owner, owner.partition("$")[0]],
                "failed" if marks & {"failure", "error", "fail"} else skipped,
            )


def problems(spec: Spec, outcomes: list[Outcome]) -> Iterator[str]:
    """A listed file or class may skip some of its old tests, but not all, and none that the record adds."""
    statuses, new = defaultdict(list), set(spec.new)
    for outcome in outcomes:
        excused = outcome.status == "skipped" and outcome.names[-1] not in new
        for name in outcome.names:
            statuses[name].append(outcome.status)
        for group in () if excused else outcome.groups:
            statuses[group].append(
                "passed" if outcome.status == "passed" else f"{outcome.names[-1]} {outcome.status}"
            )
    for test in spec.tests:
        if bad := [status for status in statuses.get(test, ["not run"]) if status != "passed"]:
            yield f"{test[:200]} ({bad[0]})"


def main() -> None:
    spec = Spec(**json.loads((HERE / "tests.json").read_bytes()))
    runner = {"maven": maven, "ctest": ctest, "command": command}.get(spec.runner, python)
    with tempfile.TemporaryDirectory() as scratch:
        restore(spec, Path(scratch))
        found = list(problems(spec, runner(spec, Path(scratch))))
    if found:
        print(*found[:200], sep="\n", file=sys.stderr)
        sys.exit(f"{len(found)} of {len(spec.tests)} listed tests did not pass, first {found[0]}")
    print(f"all {len(spec.tests)} listed tests passed")


if __name__ == "__main__":
    main()
