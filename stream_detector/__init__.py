"""Streaming anomaly detection with a small model per key."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from stream_detector.detector import Detector
    from stream_detector.errors import DetectorError
    from stream_detector.result import Incident, Reason, Result
    from stream_detector.settings import Settings

__version__ = "0.1.0"
__all__ = ["Detector", "DetectorError", "Incident", "Reason", "Result", "Settings"]

_MODULES = {
    "Detector": "detector",
    "DetectorError": "errors",
    "Incident": "result",
    "Reason": "result",
    "Result": "result",
    "Settings": "settings",
}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `--help` doesn't wait for numba.
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
