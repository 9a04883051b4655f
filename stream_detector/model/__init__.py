"""Numerics only: per-key state and the compiled loop that scores and learns."""
