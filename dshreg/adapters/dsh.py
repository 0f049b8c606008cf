"""DeepSeek Harness, headless. Its fingerprint and its log have a module each."""

import json
from dataclasses import replace
from pathlib import Path

from dshreg.adapters.base import Account, Agent, Exit, Launch, Setting, fill
from dshreg.adapters.dsh_command import DEFAULT_PROFILE, CommandLine, compose, home_of, since, write_patches
from dshreg.adapters.dsh_fingerprint import dsh_version, fingerprint
from dshreg.adapters.dsh_log import read_account
from dshreg.adapters.survey import locate
from dshreg.errors import DshregError

__all__ = ["DEFAULT_COMMAND", "account", "fingerprint", "launch"]

DEFAULT_COMMAND = "dsh"
_LONGEST_ARGUMENT = 100_000  # Linux allows 128 KiB


def launch(agent: Agent, setting: Setting) -> Launch:
    line = CommandLine.of(agent)
    env = {"DSH_HOME": str(home_of(setting.environ))}
    setting = replace(setting, environ={**setting.environ, **env})
    agent = replace(agent, profile=agent.profile or DEFAULT_PROFILE)
    version = dsh_version(agent, line, setting.environ)
    _check_workspace_patches(agent, line, setting)

    rows = _into_scratch(setting.scratch)
    task: tuple[str, ...] = ()
    if not line.whole and not since(version, 0, 2):  # later versions read the task from stdin
        fits = "\0" not in setting.prompt and setting.prompt_file.stat().st_size < _LONGEST_ARGUMENT
        # A `--` for DSH, and one for its app.
        task = ("--", "--", setting.prompt if fits else "See the patch.")
        if not fits:
            rows.append({"id": "headless-runner", "config": {"task": setting.prompt}})

    patches = list(write_patches(agent.patches, setting.scratch))
    if version or not line.whole:
        ours = setting.scratch / "dshreg.json"
        ours.write_text(json.dumps(rows), encoding="ascii")
        patches.append(str(ours))
    command, *launcher = fill((line.command, *line.launcher), agent, setting)
    argv = (
        command,
        *replace(line, launcher=tuple(launcher)).start(patches),
        *fill(line.rest, agent, setting),
        *task,
    )
    return Launch(argv, env, None if line.whole else setting.prompt_file)


def _into_scratch(scratch: Path) -> list[object]:
    """Rows that move the log and spill files. A TMPDIR there would be hidden from the sandboxed shell."""
    log = {"root": str(scratch / "sessions"), "compression": "none"}
    return [
        {"id": "session-persistence-jsonl", "config": log},
        {"id": "spill-local", "config": {"root": str(scratch / "spill")}},
    ]


def _check_workspace_patches(agent: Agent, line: CommandLine, setting: Setting) -> None:
    """When DSH or a patch is a file of the workspace, the fingerprint could not look for mistyped ids."""
    named = [setting.cwd / path for path in fill(tuple(line.patches), agent, setting)]
    outside = locate(line.command, setting.environ)
    checked = outside and list(map(str, named)) == line.patches
    executable = outside or str(setting.cwd / fill((line.command,), agent, setting)[0])
    if not checked and line.profile and (named or agent.patches):
        patches = write_patches(agent.patches, setting.scratch) | {str(path): path for path in named}
        if problem := compose(executable, line, patches, setting.environ).problem:
            raise DshregError(problem)


def account(agent: Agent, setting: Setting, end: Exit) -> Account:
    return read_account(setting.scratch / "sessions", end, setting.environ)
