"""Seeded, labelled event feeds, and a tally of what a detector made of their faults."""

from simulator.chunk import Chunk
from simulator.faults import Fault, Tally, tally
from simulator.feeds import feed
from simulator.parameters import SCENARIOS, ParameterError, Parameters

__all__ = ["SCENARIOS", "Chunk", "Fault", "ParameterError", "Parameters", "Tally", "feed", "tally"]
