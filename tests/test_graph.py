"""The doit graph, as a doit user meets it, and the statuses that come out of it."""

import json
import os
import pty
import shutil
import subprocess

import pytest

from tests.kit import FORBID_PUBLIC, runs_of

# Passes trial n if the n-th letter of $PLAY is p, fails for f, and errs for e.
PLAYER = """
case $(echo "$PLAY" | cut -c "$DSH_REGRESSION_TRIAL") in f) touch src/public/x;; e) exit 75;; esac
"""


def plays(repo, *letters, **run):
    repo.case(PLAYER, run={"trials": len(letters[0]), **run})
    repo.suite({f"l{n}": {"env": {"PLAY": play}} for n, play in enumerate(letters)})


@pytest.mark.parametrize(
    ("letters", "policy", "status", "code"),
    [
        ("pp", "all", "PASS", 0),
        ("pf", "all", "FAIL", 1),
        ("p p", "all", "PASS", 0),
        ("pp pf", "all", "REGRESSION", 1),
        ("f p", "all", "IMPROVEMENT", 0),
        ("f f", "all", "FAIL", 1),
        ("f p f", "all", "MIXED", 1),
        ("pp pe", "all", "ERROR", 2),
        ("e f", "all", "ERROR", 2),
        ("pp fe", "all", "REGRESSION", 1),
        ("p e f", "all", "REGRESSION", 1),
        ("ppppf fffff", "all", "REGRESSION", 1),
        ("ppp pfp", "majority", "PASS", 0),
        ("pp pf", "majority", "REGRESSION", 1),
        ("ppp pep", "majority", "PASS", 0),
        ("ppp pfp", "2/3", "PASS", 0),
        ("ppp pfp", 0.7, "REGRESSION", 1),
    ],
)
def test_statuses_and_exit_codes(repo, letters, policy, status, code):
    plays(repo, *letters.split(), pass_policy=policy)
    assert f"\n{status}: 1 case" in repo.dshreg("doit", "-n", "2", code=code).stdout
    assert repo.report()["status"] == status


def test_a_report_says_when_evidence_is_weak_or_counts_differ_and_refuses_other_questions(repo):
    case = repo.case(PLAYER)

    def run(label, play, *args):
        return repo.run(case, "--label", label, *args, env={"PLAY": play})["output_dir"] + "/run.json"

    baseline, candidate = run("old", "ppp", "--trials", "3"), run("new", "pf", "--trials", "2")
    said = repo.dshreg("report", "--run", baseline, candidate, code=1).stdout
    assert all(
        text in said for text in ("REGRESSION", "evidence is weak", "numbers of trials", "identical inputs")
    )
    assert "IMPROVEMENT" in repo.dshreg("report", candidate, "--run", baseline, code=0).stdout
    assert "REGRESSION" in repo.dshreg("report", code=1).stdout

    repo.case(PLAYER, [FORBID_PUBLIC | {"forbid": "src"}], task={"prompt": "Another."})
    repo.commit({"README.md": "moved on"})
    said = repo.dshreg("report", baseline, run("new", "p"), code=2).stderr
    assert "the prompt, the check 'boundary', the fixture's content" in said


def test_run_prints_two_lines_and_takes_the_originals_flags(repo):
    done = repo.dshreg(
        "run",
        "--case",
        repo.case("touch src/public/x"),
        "--profile",
        "next",
        "--trials",
        "2",
        "--output-root",
        "out",
        code=1,
    )
    [run] = runs_of(done)
    assert done.stdout == f"demo: 0/2 trials passed\n{repo.path}/out/demo/{run['id']}/run.json\n"
    assert run["label"] == run["manifest"]["profile"] == "next"
    assert (
        "boundary: forbidden paths changed: src/public/x (trials 1, 2)" in done.stderr
        and "logs and patch: out/" in done.stderr
    )
    assert sorted(os.listdir(f"{run['output_dir']}/trial-2")) == [
        "changes.patch",
        "result.json",
        "stderr.log",
        "stdout.log",
    ]


def test_the_loader_plugin_lists_explains_selects_and_cleans(repo):
    repo.write("pyproject.toml", '[tool.doit]\nloader = "dshreg"\n')
    repo.case(id="other")
    plays(repo, "pp", "ppp")
    repo.doit("trial:demo:l1:2", code=0)
    listed = [line.split()[:2] for line in repo.doit("list", "--all", "-s", code=0).stdout.splitlines()]
    assert [name for status, name in listed if status == "U"] == ["trial:demo:l1:2"] and repo.starts() == 1
    assert {"run:demo:l0", "report:demo", "report", "cause:demo", "gate"} <= {name for _, name in listed}

    info = repo.doit("info", "trial:demo:l1:2", code=0).stdout
    assert (
        "cases/demo.yaml" in info
        and f"refs/{repo.git('rev-parse', 'HEAD')}" in info
        and "store/trials/demo/l1/2-" in info
    )
    assert "store/trials/demo/l0/1-" in repo.doit("info", "run:demo:l0").stdout
    assert "/run.json" in repo.doit("info", "cause:demo").stdout

    repo.doit("cases=demo", "labels=l0", "trials=3", "sample=s", code=0)
    assert repo.starts() == 3
    repo.doit(code=0)
    assert repo.starts() == 5
    assert "-- run:demo:l0" in repo.doit("gate", code=0).stdout
    repo.doit("clean", code=0)
    assert not list(repo.path.glob(".dsh-regression/reports/**/*.*m*")) and not list(
        repo.path.glob(".dsh-regression/runs/other/*")
    )
    assert "never run again" in repo.doit("-a", code=0).stderr and repo.starts() == 0
    assert not list(repo.path.glob(".doit.db*"))


DODO = """
import dshreg

task_regress = dshreg.tasks()

def task_own():
    return {"actions": ["echo >> own.count"], "file_dep": ["README.md"]}
"""


def test_a_dodo_gains_the_tasks_and_keeps_its_own(repo):
    repo.write("dodo.py", DODO)
    plays(repo, "p", "f")
    repo.doit("own", "mine=1", code=0)
    assert repo.starts() == 0
    for _ in range(2):
        assert "REGRESSION" in repo.doit("-n", "2", code=1).stdout
    assert repo.starts() == 2 and (repo.path / "own.count").read_text() == "\n"
    for database in repo.path.glob(".doit.db*"):
        database.unlink()
    assert "-- trial:demo:l1:1" in repo.doit("gate", code=1).stdout and repo.starts() == 0

    repo.write(".dsh-regression/suite.yaml", "version: 1\nlables: {}\n")
    repo.doit("own", code=0)
    for args in ((), ("gate",)):
        assert "did you mean 'labels'?" in repo.doit(*args, code=2).stderr
    assert not (repo.path / ".dsh-regression/reports/report.md").exists()


def test_an_edited_run_file_is_derived_again(repo):
    plays(repo, "p", "f")
    path = repo.run(code=1)["output_dir"] + "/run.json"
    with open(path, "r+") as file:
        forged = file.read().replace('"passed": false', '"passed": true').replace('"fail"', '"pass"')
        file.seek(0)
        file.write(forged.ljust(len(forged) + 100))
    assert "totals do not agree" in repo.dshreg("report", path, code=2).stderr
    assert not repo.run(code=1)["passed"]


def test_shards_share_the_trials_give_no_verdict_and_merge(repo):
    plays(repo, "ppp", "fff")
    stores = [repo.outside / f"store-{n}" for n in (1, 2, 3, 4)]
    for number, store in enumerate(stores, 1):
        said = repo.dshreg("doit", f"shard={number}/4", env={"DSHREG_STORE": str(store)}, code=0).stdout
        assert "no verdict" in said and repo.starts() == (2 if number < 3 else 1)
    assert not (repo.path / ".dsh-regression/reports").exists()
    assert "2 trials added" in repo.dshreg("merge", *stores, code=0).stdout
    assert "0 trials added, 2 already here" in repo.dshreg("merge", *stores, code=0).stdout
    assert "REGRESSION" in repo.dshreg("run", code=1).stdout and repo.starts() == 0


def test_merging_two_results_for_one_key_keeps_both(repo):
    repo.case(PLAYER)
    other = {"DSHREG_STORE": str(repo.outside / "other")}
    repo.run(env=other | {"PLAY": "p"}, code=0)
    repo.run(env={"PLAY": "f"}, code=1)
    assert "ran twice" in repo.dshreg("merge", other["DSHREG_STORE"], code=0).stderr
    repo.dshreg("merge", other["DSHREG_STORE"], code=0)
    slot = next(repo.path.glob(".dsh-regression/store/trials/*/*/*"))
    assert len(list(slot.glob("*/attempt.json"))) == len(list(slot.glob("grade-*"))) == 2
    repo.run(code=1)
    repo.case(PLAYER, [FORBID_PUBLIC | {"max_files": 9}])
    assert not repo.run(code=1)["passed"]  # and a new check judges the run that was the answer, not the other


def test_gc_deletes_by_age_or_size_but_never_what_the_suite_needs(repo):
    def stored():
        return len(list(repo.path.glob(".dsh-regression/store/trials/*/*/*")))

    plays(repo, "p", "p")
    repo.dshreg("run", "--trials", "2")
    repo.dshreg("run", "--sample", "old")
    repo.dshreg("run", "--sample", "new")
    assert "deleted 0 trials" in repo.dshreg("gc", "--older-than", "1h", code=0).stdout
    assert (
        "would delete 4 trials" in repo.dshreg("gc", "--older-than", "0s", "--dry-run", code=0).stdout
        and stored() == 8
    )
    size = sum(
        path.stat().st_size for path in repo.path.glob(".dsh-regression/store/trials/**/*") if path.is_file()
    )
    repo.dshreg("gc", "--max-size", size - 1, code=0)
    assert stored() == 7 and "1 agent run" in repo.dshreg("plan", "--sample", "old").stdout
    assert (
        "stays over" in repo.dshreg("gc", "--max-size", "0", "--sample", "new", code=0).stderr
        and stored() == 6
    )
    repo.starts()
    repo.dshreg("run", "--trials", "2", code=0)
    assert repo.starts() == 0


def test_a_significant_gate_adds_trials_only_to_suspects_and_fails_only_on_what_holds(repo):
    for name in ("steady", "flaky", "broken"):
        repo.case(f"PLAY=$(printenv {name}); {PLAYER}", id=name, run={"trials": 3, "max_trials": 12})
    repo.suite({"old": {}, "new": {"env": {"flaky": "pfp", "broken": "f" * 12}}}, gate="significant")
    done = repo.dshreg("run", "-j", "2", code=1)
    sizes = {run["case_id"]: run["total_trials"] for run in runs_of(done)}
    assert sizes["steady"] == 3 and 3 < sizes["broken"] <= 12 and repo.starts() == 2 * sum(sizes.values())
    files = [line for line in done.stdout.splitlines() if line.endswith("run.json")]
    assert (
        json.loads(repo.dshreg("report", *files, "--format", "json", code=1).stdout)["status"] == "REGRESSION"
    )
    assert (
        "PASS: 2 cases"
        in repo.dshreg("run", "--suite", ".dsh-regression/suite.yaml", "steady", "flaky", code=0).stdout
    )


def test_a_terminal_gets_live_progress_and_a_log_plain_lines(repo):
    case = repo.case("sleep 0.6; touch src/public/x", run={"trials": 2})
    assert (
        "[1/1] demo / run #1: fail" in (plain := repo.dshreg("run", case, "--trials", "1").stderr)
        and "\x1b" not in plain
    )
    screen, terminal = pty.openpty()
    ours = repo.start(
        "run", case, "--trials", "3", stderr=terminal, stdout=subprocess.DEVNULL, env={"TERM": "xterm"}
    )
    os.close(terminal)
    shown = b""
    while chunk := read_screen(screen):
        shown += chunk
    assert ours.wait() == 1 and all(
        text in shown for text in (b"1 running  1 reused", b"1 failed", b"elapsed")
    )


def read_screen(screen):
    try:
        return os.read(screen, 4096)
    except OSError:
        return b""


def test_a_report_without_files_never_revives_an_earlier_pass(repo):
    def status():
        return json.loads(repo.dshreg("report", "--format", "json").stdout)["status"]

    gone = repo.case(id="gone")
    for candidate in ("fff", "ppp"):
        plays(repo, "ppp", candidate)
        repo.dshreg("run")
    gone.unlink()
    plays(repo, "ppp", "fff")
    assert status() == "PASS" and "gone is left out" in repo.dshreg("report").stderr
    repo.dshreg("doit", "run:demo:l1", code=0)
    assert status() == "REGRESSION"
    repo.commit({"README.md": "moved on"})
    repo.dshreg("run", "--label", "l0", code=0)
    assert "cannot be compared" in repo.dshreg("report", code=2).stderr
    repo.dshreg("doit", "clean", code=0)
    assert "nothing has run yet" in repo.dshreg("report", code=2).stderr


def test_an_id_runs_under_the_suites_labels_and_a_path_by_itself(repo):
    plays(repo, "p", "f")
    assert "dshreg cause demo --between l0 l1" in repo.dshreg("run", "demo", code=1).stdout
    assert (
        "without the suite's labels" in repo.dshreg("run", ".dsh-regression/cases/demo.yaml", code=0).stderr
    )


def test_no_way_of_calling_doit_hides_an_error(repo):
    repo.write("dodo.py", DODO + "\ndef task_ci():\n    return {'actions': None, 'task_dep': ['gate']}\n")
    plays(repo, "p")
    repo.doit("ci", code=0)
    for module, args in (("doit", ["-n", "-1"]), ("dshreg", ["doit", "-n", "-1"])):
        assert "-n is -1" in repo.dshreg(*args, module=module, code=2).stderr
    plays(repo, "e")
    for task in ("trial", "run:demo:l0", "report", "ci"):
        repo.doit(task, code=2)
    repo.write(".dsh-regression/suite.yaml", "broken")
    repo.doit("ci", code=2)
    assert not (repo.path / ".dsh-regression/reports/report.json").exists()


def test_a_significant_gate_warns_when_it_is_blind_and_calls_no_failure_a_pass(repo):
    repo.case(PLAYER)
    repo.suite({name: {"env": {"PLAY": "f"}} for name in "ab"}, gate="significant")
    done = repo.dshreg("run", code=0)
    assert "no case can fail" in done.stderr and repo.report()["status"] == "FAIL"


@pytest.mark.parametrize("with_suite", [True, False])
def test_gc_keeps_what_ran_last_in_another_shell(repo, with_suite):
    repo.case()
    if with_suite:
        repo.suite({"a": {}})
    for model in ("old", "new"):
        repo.dshreg("run", env={"DSH_MODEL": model}, code=0)
    shutil.rmtree(repo.path / ".dsh-regression/runs")
    assert "deleted 1 trial" in repo.dshreg("gc", "--max-size", "1", code=0).stdout
    assert "0 agent runs" in repo.dshreg("plan", env={"DSH_MODEL": "new"}).stdout


def test_a_report_forgets_an_outdated_label_and_survives_a_move(repo):
    repo.run(repo.case(), "--label", "outdated")
    for label, script in (("b", "true"), ("c", "touch src/public/x")):
        done = repo.dshreg("run", repo.case(script, task={"prompt": "New."}), "--label", label)
    assert "'outdated' ran another version" in done.stderr
    repo.path = repo.path.rename(repo.outside / "moved")
    assert "REGRESSION" in repo.dshreg("report", code=1).stdout


def test_a_warning_about_the_agent_is_shown_once_and_one_about_a_case_names_each(repo):
    for name in ("one", "two"):
        repo.case(id=name, runner={"args": ["-c", "true", str(repo.outside)]})
    repo.suite({"baseline": {}, "candidate": {}})

    said = repo.dshreg("run", code=0).stderr

    assert said.count("is in no key") == 1
    assert all(f"warning: {name}: the agent changed nothing" in said for name in ("one", "two"))
    assert all("is in no key" in " ".join(case["warnings"]) for case in repo.report()["cases"])
