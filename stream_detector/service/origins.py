"""Is this the input that a snapshot stopped in? Judged by content, as names get reused."""

import hashlib
import os

from stream_detector.service.snapshots import Origin

_SAMPLES, _SAMPLE_SIZE = 64, 16_384
_GZIP = b"\x1f\x8b"


class Input:
    def __init__(self, source: str) -> None:
        self._source = source
        # Held open, so that a file rotated in mid-run isn't mistaken for its successor.
        readable_again = source != "-" and os.path.isfile(source)
        self._file = open(source, "rb") if readable_again else None  # noqa: SIM115

    def origin(self) -> Origin | None:
        if self._file is None:
            return Origin(self._source) if self._source.startswith("sim://") else None
        return self._origin_at(os.fstat(self._file.fileno()).st_size)

    def continues(self, origin: Origin) -> bool:
        """True for the same input, and for a file that has only grown."""
        return origin == (self._origin_at(origin.size) if self._file else self.origin())

    def has_open_line(self, size: int) -> bool:
        """Whether the first `size` bytes are plain text that stops without a line end."""
        if not self._file or not size or os.pread(self._file.fileno(), 2, 0) == _GZIP:
            return False
        return os.pread(self._file.fileno(), 1, size - 1) not in b"\r\n\0"

    def close(self) -> None:
        if self._file:
            self._file.close()

    def _origin_at(self, size: int) -> Origin:
        """All of a file up to 1 MB; of a larger one, both ends and evenly spaced blocks."""
        assert self._file
        digest = hashlib.sha256()
        last = max(0, size - _SAMPLE_SIZE)
        for start in sorted({last * index // (_SAMPLES - 1) for index in range(_SAMPLES)}):
            digest.update(os.pread(self._file.fileno(), min(size, _SAMPLE_SIZE), start))
        return Origin(digest.hexdigest(), size)
