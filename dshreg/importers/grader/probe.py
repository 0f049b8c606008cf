"""Runs Python tests, and writes down what became of each: probe.py SPEC RESULTS.

It runs under the project's own Python, so it keeps to the syntax of 3.6. Results come from the runner's
hooks, never from its output, in which a test can print anything. Of the lines with one key, the last holds.
"""

import importlib
import json
import os
import runpy
import sys
import unittest
from typing import Any


def write(key: object, names: "list[str]", groups: "list[str]", status: str) -> None:
    RESULTS.write(json.dumps([key, names, groups, status]) + "\n")
    RESULTS.flush()


def names_of(node: str) -> "tuple[list[str], list[str]]":
    """Records name a test by its id, by that id cut at a space, or by its bare name."""
    node = node.replace("::()", "")
    plain, bracket, parameters = node.partition("[")
    function = plain.rpartition("::")[2]
    parts = plain.split("::")
    names = [node, node.split(" ")[0], plain, function + bracket + parameters, function]
    return names, ["::".join(parts[:end]) for end in range(1, len(parts))]


class Plugin:
    def __init__(self, wanted: "set[str]") -> None:
        self.wanted = wanted
        self.statuses: dict[str, str] = {}

    def pytest_configure(self, config: Any) -> None:
        config.option.dist = "no"  # the workers of pytest-xdist would run without this plugin

    def pytest_collectreport(self, report: Any) -> None:
        if report.failed:
            write(report.nodeid, *names_of(report.nodeid), status="not collected")

    def pytest_collection_modifyitems(self, items: "list[Any]") -> None:
        items[:] = [item for item in items if any(map(self.wanted.intersection, names_of(item.nodeid)))]

    def pytest_collection_finish(self, session: Any) -> None:
        for item in session.items:
            write(item.nodeid, *names_of(item.nodeid), status="not run")

    def pytest_runtest_logreport(self, report: Any) -> None:
        before = self.statuses.get(report.nodeid, "passed")
        if report.failed or (before == "passed" and (report.skipped or report.when == "call")):
            self.statuses[report.nodeid] = report.outcome
        if report.when == "teardown":
            write(report.nodeid, *names_of(report.nodeid), status=self.statuses.get(report.nodeid, "not run"))


def use_workspace() -> None:
    """Its code comes before any installed copy, in the tests' child processes too."""
    roots = [os.path.abspath(folder) for folder in (".", "src") if os.path.isdir(folder)]
    sys.path[:0] = roots
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [*roots, os.environ.get("PYTHONPATH")]))


def run_pytest(files: "list[str]", wanted: "set[str]") -> None:
    is_pytest_itself = os.path.isdir("src/_pytest")
    if is_pytest_itself:
        use_workspace()
    try:
        pytest = importlib.import_module("pytest")
    except ImportError:
        if is_pytest_itself:
            raise
        write("", ["pytest"], [], "not installed")
        return
    use_workspace()
    present = [os.path.abspath(file) for file in files if os.path.exists(file)]
    if present:
        flags = ["--rootdir", os.getcwd(), "--continue-on-collection-errors", "--tb=short", "-q"]
        pytest.main([*flags, *present], plugins=[Plugin(wanted)])


def listen(method: str, status: str) -> None:
    original = getattr(unittest.TestResult, method)

    def hook(result: Any, test: Any, *more: Any) -> Any:
        if hasattr(test, "_testMethodName"):
            whole = test.id()
            owner, _, name = whole.rpartition(".")
            # A test that has a docstring is listed by its first line.
            said = (test.shortDescription() or name).strip()
            names = [whole, f"{name} ({owner})", f"{name} ({whole})", said, name]
            write(f"{whole} {id(test)}", names, [], status)  # generated tests may share an id
        return original(result, test, *more)

    setattr(unittest.TestResult, method, hook)


def run_unittest(modules: "list[str]", django: bool) -> None:
    listen("startTest", "failed")
    listen("addSuccess", "passed")
    listen("addSkip", "skipped")
    use_workspace()
    if django:
        sys.path.insert(0, os.path.abspath("tests"))
        sys.argv = [os.path.abspath("tests/runtests.py"), "--parallel", "1", "--noinput", *modules]
        runpy.run_path(sys.argv[0], run_name="__main__")
    else:
        unittest.main(module=None, argv=["unittest", *modules])


if __name__ == "__main__":
    with open(sys.argv[1]) as spec_file, open(sys.argv[2], "w") as RESULTS:
        spec = json.load(spec_file)
        if spec["runner"] == "pytest":
            run_pytest(spec["targets"], set(spec["tests"]))
        else:
            run_unittest(spec["targets"], spec["runner"] == "django")
