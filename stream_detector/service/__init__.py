"""The run loop and what surrounds it: snapshots, metrics, health and the live page."""
