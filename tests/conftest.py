import os
import sys
from pathlib import Path

import pytest

from tests.dsh_kit import dsh, model, user_home  # noqa: F401
from tests.kit import Repo


@pytest.fixture(scope="session", autouse=True)
def _own_environment(tmp_path_factory):
    """No test sees the developer's git configuration, store or agents' credentials."""
    config = tmp_path_factory.mktemp("git") / "config"
    config.write_text(
        '[user]\nname = test\nemail = test@example.invalid\n[protocol "file"]\nallow = always\n'
    )
    theirs = (
        "GIT_",
        "DSH_",
        "DSHREG_STORE",
        "DEEPSEEK_",
        "KIMI_",
        "ANTHROPIC_",
        "CLAUDE",
        "OPENAI_",
        "CODEX_",
    )
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith((*theirs, "GITHUB_"))]:
            patch.delenv(name)
        patch.setenv("GIT_CONFIG_GLOBAL", str(config))
        patch.setenv("GIT_CONFIG_NOSYSTEM", "1")
        patch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
        yield


@pytest.fixture
def repo(tmp_path):
    return Repo(tmp_path)
