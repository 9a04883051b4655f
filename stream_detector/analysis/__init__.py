"""Offline work on a file: cluster, evaluate, tune and report."""
