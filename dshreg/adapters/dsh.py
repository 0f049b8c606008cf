"""DeepSeek Harness, headless. Its fingerprint and its log have a module each."""

import json
from dataclasses import replace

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

    # A TMPDIR of our own would be simpler, but DSH's sandbox hides it from the agent's shell.
    rows: list[object] = [
        {
            "id": "session-persistence-jsonl",
            "config": {"root": str(setting.scratch / "sessions"), "compression": "none"},
        },
        {"id": "spill-local", "config": {"root": str(setting.scratch / "spill")}},
    ]
    task: tuple[str, ...] = ()
    stdin = None
    if line.whole:
        pass
    elif since(version, 0, 2):
        stdin = setting.prompt_file
    elif "\0" in setting.prompt or len(setting.prompt.encode(errors="replace")) > _LONGEST_ARGUMENT:
        rows.append({"id": "headless-runner", "config": {"task": setting.prompt}})
        task = ("--", "--", "The task is in a patch.")
    else:
        task, stdin = ("--", "--", setting.prompt), setting.prompt_file  # one `--` for DSH, one for its app

    patches = list(write_patches(agent.patches, setting.scratch))
    if version or not line.whole:
        ours = setting.scratch / "dshreg.json"
        ours.write_text(json.dumps(rows), encoding="ascii")
        patches.append(str(ours))
    line = replace(line, launcher=fill(line.launcher, agent, setting))
    return Launch((line.command, *line.start(patches), *fill(line.rest, agent, setting), *task), env, stdin)


def _check_workspace_patches(agent: Agent, line: CommandLine, setting: Setting) -> None:
    """When DSH or a patch is a file of the workspace, the fingerprint could not look for mistyped ids."""
    named = [setting.cwd / path for path in fill(tuple(line.patches), agent, setting)]
    checked = locate(line.command, setting.environ) and list(map(str, named)) == line.patches
    executable = locate(line.command, setting.environ) or str(setting.cwd / line.command)
    if not checked and line.profile and (named or agent.patches):
        patches = write_patches(agent.patches, setting.scratch) | {str(path): path for path in named}
        if problem := compose(executable, line, patches, setting.environ).problem:
            raise DshregError(problem)


def account(agent: Agent, setting: Setting, end: Exit) -> Account:
    return read_account(setting.scratch / "sessions", end, setting.environ)
