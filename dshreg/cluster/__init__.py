"""Trials on the workers of a Dask cluster. doit and the store, on the client, still decide what runs."""

from importlib.util import find_spec

from dshreg.errors import DshregError
from dshreg.trial.place import Place


def connect(address: str) -> Place:
    if not find_spec("distributed"):
        raise DshregError(
            "a scheduler needs Dask; install dshreg with its extra, as in `pip install '.[cluster]'`"
        )
    from dshreg.cluster.client import Cluster

    return Cluster(address)
