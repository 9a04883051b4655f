"""Seeded, labelled event feeds, and a tally of what a detector made of their faults."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from simulator.parameters import SCENARIOS, ParameterError, Parameters

if TYPE_CHECKING:
    from simulator.chunk import Chunk
    from simulator.faults import Fault, Tally, tally
    from simulator.feeds import feed

__all__ = ["SCENARIOS", "Chunk", "Fault", "ParameterError", "Parameters", "Tally", "feed", "tally"]

_MODULES = {
    "Chunk": "chunk",
    "Fault": "faults",
    "Tally": "faults",
    "feed": "feeds",
    "tally": "faults",
}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that a command can list the parameters without numpy.
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
