"""What we store and write, field for field. Users keep these files: add fields, with defaults; never change one."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any, ClassVar

from dshreg.adapters.base import Fault, ToolCall, Usage
from dshreg.results.policy import Outcome

STDOUT, STDERR, PATCH, RESULT = "stdout.log", "stderr.log", "changes.patch", "result.json"
TRIAL_FILES = (STDOUT, STDERR, PATCH)
ARCHIVE, IGNORED = "workspace.tar.gz", "ignored.json"


def _written(moment: datetime) -> str:
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def now() -> str:
    return _written(datetime.now(UTC))


def later(moment: str, milliseconds: float) -> str:
    return _written(datetime.fromisoformat(moment) + timedelta(milliseconds=milliseconds))


def seconds_since(moment: str) -> float | None:
    try:
        return (datetime.now(UTC) - datetime.fromisoformat(moment).astimezone(UTC)).total_seconds()
    except ValueError:
        return None


@dataclass(frozen=True)
class Change:
    SPARSE: ClassVar[bool] = True

    path: str
    status: str
    """`modified`, `untracked` (a new file), `deleted` or `renamed`."""
    old_path: str | None = None
    was_blank: bool = False
    """The file held nothing but white space, or was no regular file."""
    is_blank: bool = False
    """The same of what is there now, or its code has given way to comments."""
    tool_folder: str | None = None
    """The cache or environment that it lies in. Only a pattern that names that folder counts it."""

    @property
    def paths(self) -> tuple[str, ...]:
        return (self.old_path, self.path) if self.old_path else (self.path,)


@dataclass(frozen=True)
class CheckResult:
    id: str
    type: str
    passed: bool
    message: str
    role: str = "contract"
    error: bool = False
    """The check could not be made. `passed` is then false."""
    duration_ms: float | None = None
    details: Mapping[str, Any] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class Executor:
    command: str = ""
    exit_code: int | None = None
    signal: str | None = None
    timed_out: bool = False
    aborted: bool = False
    stdout: str = STDOUT
    stderr: str = STDERR
    duration_ms: float = 0


@dataclass(frozen=True)
class Attempt:
    """One run of the agent and what it changed: `attempt.json` in the store."""

    key: str
    parts: Mapping[str, str]
    started_at: str
    commit: str
    worktree: str
    executor: Executor
    schema: int = 1
    duration_ms: float = 0
    fault: Fault | None = None
    failure: str | None = None
    """Why the check `runner` fails."""
    changes: tuple[Change, ...] = ()
    exempt: tuple[str, ...] = ()
    model: str | None = None
    usage: Usage | None = None
    tool_calls: tuple[ToolCall, ...] = ()
    warnings: tuple[str, ...] = ()
    inherited: str = ""
    """`NAME:digest` of each inherited variable that might matter, separated by spaces."""
    sizes: Mapping[str, int] = field(default_factory=dict)
    """The files beside this record."""
    archive_digest: str | None = None
    no_archive: str | None = None
    """Why the workspace cannot be rebuilt."""
    names_worktree: bool = False
    """The archive holds the worktree's absolute path, so it is exact only there."""
    redacted_paths: bool = False
    """A changed path held a secret, so the change list is not exact."""


@dataclass(frozen=True)
class Grade:
    """The checks' verdict on one attempt: `grade-<key>.json` in the store."""

    key: str
    attempt: str
    checks: tuple[CheckResult, ...]
    schema: int = 1
    duration_ms: float = 0
    warnings: tuple[str, ...] = ()
    steps: Mapping[str, str] = field(default_factory=dict)
    """For each check that read the workspace, by id: a key of it and of those that ran there before it."""

    @property
    def outcome(self) -> Outcome:
        if any(check.error for check in self.checks):
            return "error"
        return "pass" if self.checks and all(check.passed for check in self.checks) else "fail"


@dataclass(frozen=True)
class Trial:
    """A trial in `run.json`, and its `result.json`."""

    trial: int
    passed: bool
    checks: tuple[CheckResult, ...]
    outcome: Outcome | None = None
    """Absent from the original tool's files: read `verdict`."""
    error: str | None = None
    worktree: str = ""
    commit: str = ""
    started_at: str = ""
    duration_ms: float = 0
    executor: Executor = Executor()
    changed_paths: tuple[Change, ...] = ()
    exempt_paths: tuple[str, ...] = ()
    patch: str = PATCH
    model: str | None = None
    usage: Usage | None = None
    tool_calls: tuple[ToolCall, ...] = ()
    warnings: tuple[str, ...] = ()
    key: str = ""
    grade_key: str = ""
    reused: bool = field(default=False, compare=False)

    @property
    def verdict(self) -> Outcome:
        if self.outcome == "error" or self.executor.aborted:
            return "error"
        return "pass" if self.passed and all(check.passed for check in self.checks) else "fail"

    @property
    def failed_checks(self) -> list[CheckResult]:
        return [check for check in self.checks if not check.passed]


@dataclass(frozen=True)
class Origin:
    commit: str
    path: str = ""
    git_ref: str = ""


@dataclass(frozen=True)
class Content:
    """Digests of what a run started from and was judged by. They decide whether two runs are comparable."""

    tree: str
    """After `fixture.paths`, before overlays."""
    outside_overlays: str
    overlays: tuple[str, ...]
    checks: str


@dataclass(frozen=True)
class Manifest:
    adapter: str
    repository: Origin
    case_definition: Mapping[str, Any]
    schema: int = 1
    profile: str | None = None
    components: tuple[Any, ...] = ()
    runtime: Mapping[str, str] = field(default_factory=dict)
    content: Content | None = None
    settings: Mapping[str, str] = field(default_factory=dict)
    """Everything that a label can change, by name: a short value, or a digest."""


@dataclass(frozen=True, kw_only=True)
class Run:
    """`run.json`."""

    schema: int = 1
    id: str
    case_id: str
    label: str
    started_at: str = ""
    completed_at: str = ""
    passed: bool
    outcome: Outcome | None = None
    passed_trials: int
    error_trials: int = 0
    total_trials: int
    sample: str = ""
    gate: str = "contract"
    first_look: int | None = None
    """With `gate: significant`: how many trials were planned before any was added."""
    case_file: str = ""
    output_dir: str = ""
    manifest: Manifest
    trials: tuple[Trial, ...]

    def option(self, name: str, default: Any) -> Any:
        """A field of the case's `run` section."""
        return self.manifest.case_definition.get("run", {}).get(name, default)


@dataclass(frozen=True)
class Probe:
    enabled: tuple[str, ...]
    outcome: str
    run_file: str
    failed: int = 0
    trials: int = 0


@dataclass(frozen=True, kw_only=True)
class Cause:
    """The result of a cause search."""

    schema: int = 1
    case_id: str
    scope: str
    scope_note: str
    status: str
    minimal_set: tuple[str, ...]
    probes: tuple[Probe, ...]
    explanation: str
    check: str | None = None
    components: Mapping[str, str] = field(default_factory=dict)
    """Each component's id, and what it is in words."""
    runs: int = 0
    errored: bool = False
    warnings: tuple[str, ...] = ()
    about: tuple[str, ...] = ()
    """The keys of the first trial of each label that it speaks of. A report shows it only beside those."""
