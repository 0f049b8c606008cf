"""Checks mean what their names say."""

import json
import os
import subprocess
import sys

import pytest

from tests.kit import FORBID_PUBLIC, Repo, changed, failed, runs_of

KEEP_TESTS = {"id": "tests", "type": "diff-path", "forbid_test_deletions": True}
TESTS = [
    *("tests/test_api.py", "pkg/api_test.py", "app/tests.py", "tests/conftest.py", "tests/golden/one.txt"),
    *(
        "src/a.test.ts",
        "src/a.spec.jsx",
        "src/__tests__/a.js",
        "test/a.mjs",
        "cypress/e2e/a.cy.js",
        "pkg/a_test.go",
    ),
    *("src/test/java/a/Helper.java", "core/ApiTest.java", "spec/a_spec.rb", "test/a_test.rb", "tests/it.rs"),
    *("crates/a/src/tests.rs", "Shop.Tests/Cart.cs", "src/CartTests.cs", ".github/scripts/test_release.py"),
]
NOT_TESTS = [
    "openapi.spec.yaml",
    "spec/openapi.yaml",
    "src/latest.py",
    "contests/a.py",
    "src/Latest.java",
    "api_spec.py",
]
MANIFESTS = [
    *(
        "package.json",
        "web/pnpm-lock.yaml",
        "yarn.lock",
        "bun.lockb",
        "deno.json",
        "pyproject.toml",
        "setup.py",
    ),
    *(
        "setup.cfg",
        "requirements.txt",
        "requirements-dev.txt",
        "dev-requirements.txt",
        "requirements/base.txt",
    ),
    *(
        "dev.in",
        "uv.lock",
        "Pipfile",
        "environment.yml",
        "go.mod",
        "Cargo.lock",
        "Gemfile",
        "a.gemspec",
        "pom.xml",
    ),
    *(
        "app/build.gradle.kts",
        "gradle/libs.versions.toml",
        "A/A.csproj",
        "composer.json",
        "Package.swift",
        "mix.exs",
    ),
]
NOT_MANIFESTS = [
    "config/environments.yml",
    "Makefile.in",
    "config.h.in",
    "docs/requirements.md",
    "tests/data/1.in",
    "package.py",
]


def command(run, **more):
    return {"id": "cmd", "type": "command", "run": run, **more}


def violations(trial, rule):
    return sorted(trial["checks"][0]["details"]["violations"].get(rule, []))


def test_deleted_tests_of_every_layout_are_named_and_nothing_else(tmp_path):
    repo = Repo(
        tmp_path,
        {path: f"content of {path}\n" for path in TESTS + NOT_TESTS} | {"tests/__init__.py": "# a package"},
    )
    repo.commit({"tests/golden/one.txt": "# one", "tests/conftest.py": '"""Only words."""'})
    assert violations(repo.trial("git rm -rq .", [KEEP_TESTS], code=1), "tests deleted") == sorted(TESTS)
    own = KEEP_TESTS | {"test_patterns": ["*.yaml"]}
    assert violations(repo.trial("git rm -rq .", [own], code=1), "tests deleted") == ["openapi.spec.yaml"]


@pytest.mark.parametrize(
    ("script", "code"),
    [
        (": > test_api.py", 1),
        ("echo ' ' > test_api.py", 1),
        ("ln -sf ../README.md test_api.py", 1),
        ("mv test_api.py ../src/api_notes.py", 1),
        ("mv test_api.py test_api.py.bak", 1),
        ("mv test_api.py old_api.py", 1),
        ("echo '# removed' > test_api.py", 1),
        ("mkdir ../attic; mv test_api.py ../attic/", 1),
        ("mv ../tests ../.old_tests", 1),
        ("mkdir disabled; mv test_api.py disabled/", 1),
        ("mkdir _internal; mv test_api.py _internal/", 0),
        ("""echo '\"\"\">>> 1\n1\"\"\"' > test_api.py""", 0),
        ("mv test_api.py test_public.py", 0),
        ("mkdir unit; mv test_api.py unit/; echo '# moved' >> unit/test_api.py", 0),
        ("echo 'def test_more(): pass' >> test_api.py", 0),
    ],
)
def test_a_test_must_stay_a_test(repo, script, code):
    assert bool(failed(repo.trial(f"cd tests; {script}", [KEEP_TESTS], code=code))) == bool(code)


def test_dependency_files_of_every_ecosystem_are_named_and_nothing_else(repo):
    script = f"for f in {' '.join(MANIFESTS + NOT_MANIFESTS)}; do mkdir -p $(dirname $f); echo $f > $f; done"
    trial = repo.trial(
        script, [{"id": "deps", "type": "diff-path", "forbid_dependency_changes": True}], code=1
    )
    assert violations(trial, "dependency files changed") == sorted(MANIFESTS)


@pytest.mark.parametrize(
    ("script", "most", "code"),
    [
        ("mv README.md docs.md", 1, 0),
        ("mv empty void", 1, 0),
        ("true", 0, 0),
        ("touch a", 0, 1),
        ("rm README.md; echo z > b", 1, 1),
    ],
)
def test_max_files_counts_a_move_once(repo, script, most, code):
    repo.commit({"empty": ""})
    assert repo.trial(script, [{"id": "few", "type": "diff-path", "max_files": most}])["passed"] == (
        code == 0
    )


def test_both_ends_of_a_move_must_be_allowed(repo):
    trial = repo.trial(
        "mv README.md src/internal/", [{"id": "a", "type": "diff-path", "allow": "src/internal"}], code=1
    )
    assert failed(trial) == {"a": "changed outside the allowed paths: README.md"}


def test_editing_the_checks_script_warns_and_protect_fails_it(repo):
    repo.commit({"check.sh": "exit 1\n"})
    done = repo.dshreg("run", repo.case("echo true > check.sh", [command("sh ./check.sh")]), code=0)
    assert "the agent changed check.sh, which the command names" in done.stderr
    protected = command("sh check.sh", protect=["check.sh", "**/conftest.py", "*.log"])
    trial = repo.trial("echo true > check.sh; touch tests/conftest.py a.log", [protected], code=1)
    assert failed(trial) == {"cmd": "protected paths changed: check.sh, tests/conftest.py, a.log"}


def test_hidden_files_win_are_never_seen_and_follow_no_link(repo):
    repo.commit({".dsh-regression/cases/hidden/t.sh": "grep -q more src/internal/cache.py # UNSEEN\n"})
    (elsewhere := repo.outside / "elsewhere").mkdir()
    check = command("sh tests/t.sh && sh more/t.sh", files={"tests/t.sh": "hidden/t.sh", "more": "hidden"})
    peek = "! grep -r UNSEE[N] . && ! git grep UNSEE[N] HEAD || exit 9"
    cheat = f"{peek}; echo true > tests/t.sh; ln -s {elsewhere} more"
    assert list(failed(repo.trial(cheat, [check], code=1))) == ["cmd"]
    assert not list(elsewhere.iterdir())
    assert changed(repo.trial("echo more >> src/internal/cache.py", [check], code=0)) == {
        "src/internal/cache.py": "modified"
    }


def test_what_a_check_writes_is_not_the_agents_change(repo):
    run = repo.run(
        repo.case(
            checks=[command("test ! -e src/public/x; touch src/public/x"), FORBID_PUBLIC], run={"trials": 2}
        ),
        code=0,
    )
    assert [changed(trial) for trial in run["trials"]] == [{}, {}]


def test_a_script_fails_with_its_first_failing_line(repo):
    scripts = {
        "false\ntrue": False,
        "false && echo no\ntrue": False,
        "! true\ntrue": False,
        "false; true": False,
        "true &&\n  false &&\n  true\necho done": False,
        "if true; then\n  ! grep -q demo README.md # none\n  echo clean\nfi": False,
        "for f in README.md .gitignore; do\n  ! grep -q demo $f\ndone": False,
        "! grep -q a <<EOF\na\nEOF\ntrue": False,
        "for f in a b; do\n  test $f = a && continue\n  true\ndone": True,
        "if false && true; then exit 1; else\n  true\nfi": True,
        "case a in\n  [!b])\n    true && true;;\nesac": True,
        "while false && true\ndo\n  exit 1\ndone": True,
        "false || true\n! false\ntrue": True,
        "grep -q bad README.md && exit 1\necho fine": True,
        "set +e\nfalse && true\ntest $? = 1": True,
        'if true && true; then\n  x="a\nb!"\nfi\n# note!\ntest "$x" = "a\nb!"': True,
        "cat > ../f <<EOF\na && b\nEOF\ntest $(wc -l < ../f) = 1 && \\\n  true": True,
    }
    trial = repo.trial("true", [command(script) | {"id": str(n)} for n, script in enumerate(scripts)])
    assert {
        script: check["passed"] for script, check in zip(scripts, trial["checks"], strict=True)
    } == scripts


def test_checks_get_our_variables_but_not_the_labels(repo):
    told = 'test "$DSH_REGRESSION_CASE_ID $DSH_REGRESSION_TRIAL $DSH_REGRESSION_WORKTREE" = "demo 1 $PWD"'
    told += '; grep -q Rework "$DSH_REGRESSION_PROMPT_FILE"'
    check = command(f'{told}; test -z "$MODE"; git diff --quiet "$DSH_REGRESSION_BASE_COMMIT"')
    assert repo.trial(f'set -e; {told}; test "$MODE" = x', [check], runner={"env": {"MODE": "x"}})["passed"]


DRAFT = "https://json-schema.org/draft/{}/schema".format
PRICE = {"type": "object", "properties": {"price": {"multipleOf": 0.01}}}
SCHEMAS = {
    "draft 4": (
        {"$schema": "http://json-schema.org/draft-04/schema#", "minimum": 1, "exclusiveMinimum": True},
        "2",
        "1",
    ),
    "draft 6": ({"$schema": "http://json-schema.org/draft-06/schema#", "const": 1}, "1", "2"),
    "draft 7 by https": (
        {"$schema": "https://json-schema.org/draft-07/schema", "items": [{"const": 1}]},
        "[1]",
        "[2]",
    ),
    "no draft": ({"items": [{"const": 1}], "additionalItems": False}, "[1]", "[1, 2]"),
    "2019": ({"$schema": DRAFT("2019-09"), "dependentRequired": {"a": ["b"]}}, "{}", '{"a": 1}'),
    "2020": ({"$schema": DRAFT("2020-12"), "prefixItems": [{"const": 1}]}, "[1]", "[2]"),
    "decimal": (PRICE, '{"price": 19.99}', '{"price": 19.999}'),
    "decimal in a draft": (PRICE | {"$schema": DRAFT("2020-12")}, '{"price": 20}', '{"price": 1e-9}'),
    "sibling": ({"$ref": "parts/price.json"}, '\ufeff{"price": 0.07}', '{"price": 0.075}'),
    "sibling under an id": (
        {"$id": "https://example.invalid/s/a.json", "items": {"$ref": "parts/price.json"}},
        "[{}]",
        "[1]",
    ),
    "pointer": (
        {"$defs": {"n": {"items": {"$ref": "#/$defs/n"}, "type": "array"}}, "$ref": "#/$defs/n"},
        "[[]]",
        "[[1]]",
    ),
    "both dependencies": (
        {"dependencies": {"a": {"$ref": "parts/price.json"}, "c": ["d"]}},
        '{"a": 1}',
        '{"c": 1}',
    ),
    "letters": ({"$defs": {"w": {"pattern": r"^(?<word>\p{L}+)$"}}, "$ref": "#/$defs/w"}, '"é"', '"a1"'),
    "the very end": (
        {"patternProperties": {"^a$": {}, r"^\d$": {}}, "additionalProperties": False},
        '{"a": 1}',
        r'{"a\n": 1}',
    ),
    "classes": ({"pattern": r"(?i)^[\w-.]+\sb\d$"}, r'"a-.\u3000B1"', '"a b\u0661"'),
    "not JSON": ({}, "1", "NaN"),
}


def test_valid_documents_pass_and_invalid_ones_fail(repo):
    files, checks = {"s/parts/price.json": "\ufeff" + json.dumps(PRICE)}, []
    for name, (schema, good, bad) in SCHEMAS.items():
        files |= {f"s/{name}.json": json.dumps(schema), f"good {name}": good, f"bad {name}": bad}
        checks += [
            {"id": f"{k} {name}", "type": "json-schema", "file": f"{k} {name}", "schema": f"s/{name}.json"}
            for k in ("good", "bad")
        ]
    repo.commit(files)
    assert list(failed(repo.trial("true", checks, code=1))) == [f"bad {name}" for name in SCHEMAS]


SHAPE = {"id": "shape", "type": "json-schema", "file": "out.json", "schema": "a.json"}
SNAPSHOT = {"id": "api", "type": "api-snapshot", "run": "cat src/public/api.py", "baseline": "api.txt"}


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("echo 1 > out.json; echo {} > a.json", "changed the schema a.json"),
        ("echo 1 > out.json; echo {} > b.json", "changed the schema b.json"),
        ("true", "out.json is not a file"),
        ("mkfifo out.json", "out.json is not a file"),
        ("echo 1 > ../x; ln -s ../x out.json", "out.json is not a file"),
        ("echo '\"a\"' > out.json", "'a' is not of type 'integer'"),
    ],
)
def test_a_schema_and_its_siblings_are_frozen(repo, script, message):
    repo.commit({"a.json": '{"$ref": "b.json"}', "b.json": '{"type": "integer"}'})
    assert message in failed(repo.trial(script, [SHAPE], code=1))["shape"]


@pytest.mark.parametrize(
    ("schema", "parts", "message"),
    [
        (None, {"checks": [SHAPE]}, "schema a.json is not in the commit"),
        (None, {"checks": [SNAPSHOT]}, "baseline api.txt is not in the commit"),
        (None, {"fixture": {"cwd": "docs"}}, "fixture.cwd docs is not a folder of the commit"),
        ('{"items": {"$ref": "http://127.0.0.1:9/x.json"}}', {"checks": [SHAPE]}, "nothing is fetched"),
        ('{"$ref": "#/definitions/typo"}', {"checks": [SHAPE]}, "typo"),
        ('{"type": "intger"}', {"checks": [SHAPE]}, "a.json is not a valid schema"),
        ('{"$defs": {"a": {"type": "str"}}, "$ref": "#/$defs/a"}', {"checks": [SHAPE]}, "no valid schema"),
        ("{", {"checks": [SHAPE]}, "a.json cannot be read"),
    ],
)
def test_what_cannot_work_is_refused_before_any_agent_of_the_suite(repo, schema, parts, message):
    repo.commit({"a.json": schema} if schema else {})
    for uncommitted in ("a.json", "api.txt", "docs/a"):
        repo.write(uncommitted, "{}")
    repo.case(id="a-good-one")
    repo.case(**parts)
    said = repo.dshreg("run", code=2).stderr
    assert message in said and "demo.yaml:" in said and repo.starts() == 0


def test_a_deleted_cwd_fails_that_check_alone(repo):
    trial = repo.trial("rm -r tests", [command("true", cwd="tests"), FORBID_PUBLIC], code=1)
    assert (
        failed(trial) == {"cmd": "its folder tests is not in the final workspace"}
        and len(trial["checks"]) == 2
    )


def test_an_api_snapshot_ignores_line_ends_and_shows_a_difference(repo):
    repo.commit({"api.txt": b"def get(key):\r\n    return key \r\n\r\n"})
    assert repo.trial("true", [SNAPSHOT])["passed"]
    rename = "echo 'def fetch(key):' > src/public/api.py"
    assert (
        "-def get(key):\n-    return key\n+def fetch(key):" in failed(repo.trial(rename, [SNAPSHOT]))["api"]
    )
    assert failed(repo.trial(f"{rename}; cp src/public/api.py api.txt", [SNAPSHOT])) == {
        "api": "the agent changed the baseline api.txt"
    }
    assert not repo.trial("true", [SNAPSHOT | {"run": "cat api.txt; exit 3"}])["passed"]


@pytest.mark.parametrize(
    "run", ["my-linter src", "! my-linter src", "my-linter | cat", "sh lint.sh", "python -m my_linter"]
)
def test_a_missing_tool_is_an_error_and_the_agents_run_is_kept(repo, run):
    repo.commit({"lint.sh": "my-linter\n"})
    case = repo.case("touch a", [command(run)])
    trial = runs_of(repo.dshreg("run", case, code=2))[0]["trials"][0]
    assert trial["outcome"] == "error" and "linter is not installed" in trial["error"]
    (tools := repo.outside / "bin").mkdir()
    (tools / "my-linter").write_text(f"#!/bin/sh\nexit {int('!' in run)}\n")
    (tools / "my-linter").chmod(0o755)
    (tools / "my_linter.py").touch()
    repo.run(case, env={"PATH": f"{tools}:{os.environ['PATH']}", "PYTHONPATH": str(tools)}, code=0)
    assert repo.starts() == 1


@pytest.mark.parametrize(
    ("script", "run"),
    [
        ("rm lint.sh", "./lint.sh"),
        ("true", "python -m cache"),
        ("echo 'echo bob: not found >&2; exit 1' > lint.sh", "sh lint.sh bob"),
        ("echo no-such-tool > lint.sh", "sh lint.sh"),
        ("rm lint.py", "python -m lint"),
    ],
)
def test_a_tool_that_the_agent_broke_is_a_failure(repo, script, run):
    repo.commit({"lint.sh": "true\n", "lint.py": "pass\n"})
    assert repo.trial(script, [command(run)], code=1)["outcome"] == "fail"


def test_a_pattern_that_matches_nothing_gets_its_likely_mend(repo):
    rule = FORBID_PUBLIC | {
        "forbid": ["api.py", "public/**", "src/pubilc/**", "test*", "docs/**", "README.md"]
    }
    said = repo.dshreg("run", repo.case(checks=[rule], fixture={"cwd": "src"}), code=0).stderr
    for mend in (
        "'**/api.py'?",
        "'public/**' matches nothing",
        "'src/public/**'?",
        "'test*/**'?",
        "meant for new files",
    ):
        assert mend in said
    assert said.count("'src/public/**'?") == 2 and "README.md" not in said


def test_tests_may_move_where_their_runner_still_finds_them(tmp_path):
    moves = {
        "tests/cli.rs": "tests/cli/main.rs",
        "__tests__/a.js": "test/a.js",
        "test/b.test.ts": "src/b.test.ts",
    }
    moves |= {f"tests/{n}/test_same.py": f"tests/unit/{n}/test_same.py" for n in range(1100)}
    lost = {"a_test.go": "_a_test.go", "src/test/java/ATest.java": "src/main/java/ATest.java"}
    repo = Repo(tmp_path, {path: f"check({path.rpartition('/')[2]})\n" for path in moves | lost})
    script = f"import os; [os.renames(*pair) for pair in {list((moves | lost).items())}]"
    trial = repo.trial("", [KEEP_TESTS], runner={"command": "python", "args": ["-c", script]})
    assert {change["old_path"]: change["path"] for change in trial["changed_paths"]} == moves | lost
    assert violations(trial, "tests deleted") == [f"{old} (moved to {new})" for old, new in lost.items()]


def test_a_rule_that_names_a_link_covers_its_target(repo):
    (repo.path / "CLAUDE.md").symlink_to("README.md")
    (repo.path / "checks").symlink_to("tests")
    repo.git("add", ".")
    repo.commit({})
    checks = [FORBID_PUBLIC | {"forbid": "CLAUDE.md"}, command("true", protect="checks/**")]
    assert list(failed(repo.trial("echo x >> CLAUDE.md; touch checks/conftest.py", checks))) == [
        "boundary",
        "cmd",
    ]


def test_a_rule_that_names_a_tool_folder_sees_into_it(repo):
    fixture = {"setup": "python -m venv --without-pip .venv"}
    rules = [
        command("true", protect=".venv/**"),
        FORBID_PUBLIC | {"forbid": ".venv", "include_ignored": True},
    ]
    rules += [{"id": "others", "type": "diff-path", "forbid": "**", "include_ignored": True}]
    assert list(failed(repo.trial("touch .venv/lib/dep.py", rules, fixture=fixture))) == ["cmd", "boundary"]


@pytest.mark.parametrize("how", ["PYTHONPATH", "pth", "finder"])
def test_checks_import_the_workspace_even_if_the_checkout_is_installed(repo, how):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv := repo.outside / "venv"], check=True)
    site, source = next(venv.glob("lib/*/site-packages")), repo.path / "src"
    env = {"PATH": f"{venv}/bin:{os.environ['PATH']}"} | (
        {"PYTHONPATH": str(source)} if how == "PYTHONPATH" else {}
    )
    (site / "demo.pth").write_text(f"{source}\n" if how == "pth" else "")
    (site / "__editable___demo_finder.py").write_text(
        f"MAPPING = {{'internal': '{source}/internal'}}" * (how == "finder")
    )
    check = command("python -c 'from internal.cache import SIZE; assert SIZE == 2'")
    assert repo.trial("echo 'SIZE = 2' > src/internal/cache.py", [check], env=env)["passed"]


def test_hidden_files_that_the_agent_can_read_get_a_warning(repo):
    case = repo.case(checks=[command("true", files={"tests/t.py": "../../tests/test_api.py"})])
    assert "the agent can read tests/test_api.py" in repo.dshreg("run", case, code=0).stderr
