"""The snapshots and spare workspaces of one process."""

import contextlib
import itertools
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from dshreg.files import remove
from dshreg.source.snapshot import Snapshot
from dshreg.trial.scratch import Scratch, sweep
from dshreg.trial.workspace import Workspace

_IDLE_SNAPSHOTS = 2


@dataclass
class _Bench:
    folder: Path
    building: threading.Lock = field(default_factory=threading.Lock)
    snapshot: Snapshot | None = None
    spare: list[Workspace] = field(default_factory=list)
    users: int = 0


class Workshop:
    def __init__(self, temporary: Path) -> None:
        sweep(temporary)
        self.temporary = temporary
        self._scratch = Scratch(temporary)
        self._lock = threading.Lock()
        self._benches: dict[str, _Bench] = {}
        self._numbers = itertools.count()

    def new_path(self) -> Path:
        """A name for a folder that goes when the workshop closes."""
        return self._scratch.path / str(next(self._numbers))

    @contextlib.contextmanager
    def snapshot(self, source_id: str, build: Callable[[Path], Snapshot]) -> Iterator[Snapshot]:
        """Built at its first use. Only the last few stay on disk once no trial needs them."""
        with self._lock:
            bench = self._benches.pop(source_id) if source_id in self._benches else _Bench(self.new_path())
            self._benches[source_id] = bench  # now the most recent
            bench.users += 1
            idle = [name for name, other in self._benches.items() if not other.users][:-_IDLE_SNAPSHOTS]
            evicted = [self._benches.pop(name) for name in idle]
        try:
            for old in evicted:
                remove(old.folder)
            with bench.building:
                if not bench.snapshot:
                    remove(bench.folder)
                    bench.snapshot = build(bench.folder / "snapshot")
            yield bench.snapshot
        finally:
            with self._lock:
                bench.users -= 1

    @contextlib.contextmanager
    def workspace(self, snapshot: Snapshot, scratch: Scratch, keep: bool) -> Iterator[Workspace]:
        """A fresh checkout, inside `scratch` for as long as it is in use."""
        with self._lock:
            bench = next(bench for bench in self._benches.values() if bench.snapshot is snapshot)
            workspace = bench.spare.pop() if bench.spare else None
        try:
            if workspace:
                workspace.reset()
        except OSError:
            workspace = None
        workspace = workspace or Workspace(snapshot, bench.folder / str(next(self._numbers)))
        workspace.move(scratch.path)
        yield workspace
        if keep:
            scratch.keep()
            return
        with contextlib.suppress(OSError):
            workspace.move(workspace.home)
            bench.spare.append(workspace)

    def close(self) -> None:
        self._scratch.close()
        sweep(self.temporary)
