"""What numba lacks: a cache that can't go stale, vectors, prefetching and hashes."""
