"""One module per kind of agent; `base` says what each must offer."""

import importlib
from typing import cast

from dshreg.adapters.base import Adapter

ADAPTERS = ("dsh", "command", "claude-code", "codex")


def adapter_for(name: str) -> Adapter:
    return cast(Adapter, importlib.import_module(f"{__name__}.{name.replace('-', '_')}"))
