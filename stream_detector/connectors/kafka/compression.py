"""Kafka's four codecs, decompressed up to a limit. kafka-python's own have none."""

import zlib

import cramjam
import lz4.frame
import zstandard

MAX_BATCH_BYTES = 64 << 20
_LZ4_BEST_RATIO = 256
_SNAPPY_BLOCKS = b"\x82SNAPPY\x00"  # Java's framing; librdkafka sends one bare block


class BatchTooLargeError(Exception):
    pass


def decompress(codec: int, data: memoryview) -> bytes:
    """ValueError if the data is damaged."""
    try:
        body = _CODECS[codec](data, MAX_BATCH_BYTES + 1)
    except KeyError:
        raise ValueError(f"unknown compression codec {codec}") from None
    except (zlib.error, cramjam.DecompressionError, RuntimeError, zstandard.ZstdError) as error:
        raise ValueError(str(error)) from None
    if len(body) > MAX_BATCH_BYTES:
        raise BatchTooLargeError
    return body


def _gzip(data: memoryview, limit: int) -> bytes:
    return zlib.decompressobj(wbits=31).decompress(data, limit)


def _snappy(data: memoryview, limit: int) -> bytes:
    blocks = [data]
    if data[:8] == _SNAPPY_BLOCKS:
        blocks, at = [], 16
        while at < len(data):
            start = at + 4
            at = start + int.from_bytes(data[at:start])
            blocks.append(data[start:at])
    if sum(map(cramjam.snappy.decompress_raw_len, blocks)) >= limit:
        raise BatchTooLargeError
    return b"".join(map(cramjam.snappy.decompress_raw, blocks))


def _lz4(data: memoryview, limit: int) -> bytes:
    room = min(limit, _LZ4_BEST_RATIO * len(data))  # the library allocates all that it is allowed
    return lz4.frame.decompress_chunk(lz4.frame.create_decompression_context(), data, room)[0]


def _zstd(data: memoryview, limit: int) -> bytes:
    return zstandard.ZstdDecompressor().stream_reader(data, read_across_frames=True).read(limit)


_CODECS = {1: _gzip, 2: _snappy, 3: _lz4, 4: _zstd}
