"""A `runner` section, of a case or of a label."""

import re
from dataclasses import replace

from dshreg.adapters.base import Agent, Patch
from dshreg.inputs.document import Section
from dshreg.inputs.syntax import read_text

Settings = dict[str, object]
"""The fields of an `Agent` that a section sets."""


def read_runner(runner: Section) -> Settings:
    inputs, errors = runner.section("inputs"), runner.section("errors")
    for pattern in errors.texts("patterns"):
        try:
            if re.search(pattern, ""):
                raise errors.error("patterns", f"has '{pattern}', which matches any output; narrow it")
        except re.error as error:
            raise errors.error(
                "patterns", f"has '{pattern}', which is no regular expression ({error})"
            ) from None
    fields = (
        *(
            (name, runner, name, runner.get(name))
            for name in ("adapter", "command", "profile", "timeout_seconds")
        ),
        ("args", runner, "args", runner.texts("args")),
        ("env", runner, "env", runner.env()),
        ("input_files", inputs, "files", tuple(inputs.existing("files", f) for f in inputs.texts("files"))),
        ("input_env", inputs, "env", inputs.texts("env")),
        ("error_exit_codes", errors, "exit_codes", tuple(errors.get("exit_codes", ()))),
        ("error_patterns", errors, "patterns", errors.texts("patterns")),
    )
    return {field: value for field, section, name, value in fields if name in section.data}


def read_patches(section: Section) -> tuple[Patch, ...]:
    paths = [section.existing("patches", path) for path in section.texts("patches")]
    return tuple(Patch(path, read_text(path)) for path in paths)


def with_settings(agent: Agent, settings: Settings) -> Agent:
    """Variables add to the agent's; all else replaces. Another adapter drops the old one's command line."""
    if settings.get("adapter", agent.adapter) != agent.adapter:
        agent = replace(agent, command=None, args=(), profile=None)
    changed = replace(agent, **settings)  # type: ignore[arg-type]
    return replace(changed, env={**agent.env, **changed.env})
