from collections.abc import Sequence

from dshreg.errors import DshregError
from dshreg.graph.loader import Loader, run_doit


def main(args: Sequence[str]) -> int:
    if "" in args:
        raise DshregError("an argument is empty, which doit cannot read; leave it out")
    if "dumpdb" in args[:1]:
        raise DshregError("there is no database to dump: the store decides; see `dshreg plan`")
    return run_doit(["--help"] if list(args) == ["-h"] else args, Loader())
