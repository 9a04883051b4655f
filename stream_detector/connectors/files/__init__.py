"""Files and standard input as sources: CSV, JSON and Parquet, told apart by their content."""

from os import PathLike, fspath

from stream_detector.connectors.files.stream import Stream
from stream_detector.connectors.files.text import TextSource
from stream_detector.connectors.ports import Source
from stream_detector.errors import InputError
from stream_detector.events.roles import FieldOptions, Roles


def open_file(
    path: str | PathLike[str],
    options: FieldOptions | None = None,
    roles: Roles | None = None,
    start: int = 0,
) -> Source:
    """`path` is "-" for standard input. To resume, pass the last batch's `roles` and `end`."""
    options = options or FieldOptions()
    stream = Stream(fspath(path))
    try:
        if (options.format or (stream.is_parquet and "parquet")) != "parquet":
            return TextSource(stream, options, roles, start)
        if stream.is_pipe:
            raise InputError("Parquet must be a plain file, not a pipe")
        from stream_detector.connectors.files.parquet import ParquetSource

        return ParquetSource(stream, options, roles, start)
    except BaseException:
        stream.file.close()
        raise
