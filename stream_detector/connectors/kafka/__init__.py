"""Kafka: clients, topics, whole record batches, and snapshots in a compacted topic."""
