"""The real DSH in a home of its own, talking to the scripted model and to nothing else."""

import json
import os
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.kit import need
from tests.model import Call, Model

KEY = "sk-scripted-0123456789"
NEW, RC8 = "dsh", "dsh-rc8"
HEADLESS = ["@deepseek-ai/dsh-base", "@deepseek-ai/dsh-headless"]
_NOISY = ["tool-web", "session-title-llm", "llm-retry"]
QUIET = {
    RC8: _NOISY,
    NEW: [*_NOISY, "web-deepseek-api", "session-log-deepseek", "plugin-package-inventory-deepseek"],
}
"""The rows that reach beyond the model's address, ask the model for more than the task, or wait to retry."""

both_versions = pytest.mark.parametrize("dsh", [NEW, RC8], indirect=True)


class Dsh:
    """`command` is the program, `env` is what it needs, and `home` is its DSH_HOME."""

    def __init__(self, folder, user_home, model, program=NEW):
        self.program = program
        self.command = need(program)
        self.model = model
        self.home = Path(folder) / "dsh-home"
        self.env = {
            "DSH_HOME": str(self.home),
            "HOME": str(user_home),
            "DSH_TELEMETRY_DISABLED": "1",
            "DEEPSEEK_API_KEY": KEY,
            "DEEPSEEK_BASE_URL": model.url,
            "DEEPSEEK_SEARCH_BASE_URL": f"{model.url}/search",
        }
        self.quiet = [off(row) for row in QUIET[program]]
        self.write("cordis.patch.yml", self.quiet)

    def write(self, name, content):
        """Write a file in the home: text as it is, anything else as YAML."""
        path = self.home / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else yaml.safe_dump(content))
        return path

    def profile(self, name, rows=(), bundles=HEADLESS):
        """Make or rewrite a profile whose patch holds `rows`. Returns its folder."""
        manifest = {"private": True, "dsh": {"profile": {"bundles": list(bundles)}}}
        self.write(f"profiles/{name}/package.json", json.dumps(manifest))
        return self.write(f"profiles/{name}/cordis.patch.yml", list(rows)).parent

    def env_on_path(self):
        """`env`, with a PATH on which this version is the command `dsh`."""
        folder = self.home.with_name("dsh-bin")
        folder.mkdir(exist_ok=True)
        (folder / "dsh").unlink(missing_ok=True)
        (folder / "dsh").symlink_to(self.command)
        return self.env | {"PATH": f"{folder}{os.pathsep}{os.environ['PATH']}"}

    def run(self, *args, cwd=None, env=None):
        return subprocess.run(
            [self.command, *map(str, args)],
            cwd=cwd or self.home,
            env=os.environ | self.env | {"TMPDIR": str(self.home.parent)} | (env or {}),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=180,
        )


def off(row):
    return {"id": row, "disabled": True}


def rewrite(path, content):
    """The two calls by which DSH replaces a file: it must read the file first."""
    return Call("read", file_path=path), Call("write", file_path=path, content=content)


@pytest.fixture
def model():
    with Model() as model:
        yield model


@pytest.fixture(scope="session")
def user_home(tmp_path_factory):
    """One HOME for all tests, since DSH unpacks 80 MB into it on its first boot."""
    return tmp_path_factory.mktemp("home")


@pytest.fixture
def dsh(request, tmp_path, user_home, model):
    """Today's DSH, or each version in turn for a test marked `both_versions`."""
    return Dsh(tmp_path, user_home, model, getattr(request, "param", NEW))
