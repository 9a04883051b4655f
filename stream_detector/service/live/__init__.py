"""The live view: a read-only page of throughput, incidents and any one key."""

from stream_detector.service.live.server import LiveView

__all__ = ["LiveView"]
