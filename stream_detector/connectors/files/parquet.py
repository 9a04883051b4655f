"""A source of Parquet."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from stream_detector.connectors.files.stream import Stream, check_expansion
from stream_detector.errors import InputError
from stream_detector.events.batch import Batch
from stream_detector.events.decoding import Decoder
from stream_detector.events.limits import BATCH_CELLS, MAX_FIELDS, MIB, SAMPLE_ROWS
from stream_detector.events.names import match_names
from stream_detector.events.roles import CONTROL, FieldOptions, Roles
from stream_detector.events.rows import Rows, join_rows, table_rows
from stream_detector.events.text import as_text

BATCH_ROWS = 32_768


class ParquetSource:
    """Positions are row numbers, from 1."""

    position_name = "row"

    def __init__(self, stream: Stream, options: FieldOptions, roles: Roles | None, start: int):
        self._stream = stream
        self._decoder = Decoder(options, roles, from_start=True)
        self._start = start
        self._share = 0.0

    def progress(self) -> float | None:
        return self._share

    def close(self) -> None:
        self._stream.file.close()

    def batches(self) -> Iterator[Batch | None]:
        try:
            yield from self._batches()
        except (InputError, pa.ArrowException, OSError) as error:
            raise InputError(f"{self._stream.name}: {' '.join(str(error).split())}") from None

    def _batches(self) -> Iterator[Batch | None]:
        decoder = self._decoder
        self._metadata = metadata = pq.read_metadata(self._stream.file)
        if metadata.num_columns > MAX_FIELDS:
            raise InputError(
                f"{metadata.num_columns:,} columns are over the limit of {MAX_FIELDS:,}"
            )
        if metadata.num_rows < self._start - 1:
            raise InputError(f"it ends before row {self._start - 1:,}, where the state left off")
        groups = map(metadata.row_group, range(metadata.num_row_groups))
        check_expansion(sum(group.total_byte_size for group in groups), self._stream.size)
        parts = []
        for rows in self._rows(None, SAMPLE_ROWS):
            parts.append(rows)
            if rows.end > SAMPLE_ROWS:
                break
        sample = join_rows(parts)
        decoder.settle(sample, True, ahead=self._rows)
        if not decoder.roles:
            raise InputError("there are no records")
        names = match_names((*decoder.roles.fields, CONTROL), sample.columns).values()
        for rows in self._rows(list(names), start=decoder.reads_from(self._start)):
            self._share = (rows.end - 1) / metadata.num_rows
            yield from decoder.batches(rows, self._start)

    def _rows(
        self, names: list[str] | None, most: int = BATCH_ROWS, start: int = 0
    ) -> Iterator[Rows]:
        metadata = self._metadata
        sizes = [metadata.row_group(at).num_rows for at in range(metadata.num_row_groups)]
        firsts = np.cumsum([1, *sizes])
        group = max(0, int(np.searchsorted(firsts, start, "right")) - 1)
        first = int(firsts[group])
        leaves = [
            leaf
            for leaf in map(metadata.schema.column, range(metadata.num_columns))
            if not leaf.max_repetition_level and (names is None or leaf.path in names)
        ]
        file = pq.ParquetFile(
            self._stream.file,
            metadata=metadata,
            read_dictionary=[leaf.path for leaf in leaves if leaf.physical_type == "BYTE_ARRAY"],
            buffer_size=MIB,
            pre_buffer=False,
        )
        paths = [leaf.path for leaf in leaves]
        size = min(most, BATCH_CELLS // max(len(paths), 1))
        for at in range(group, len(sizes)):
            for table in file.iter_batches(size, [at], paths, use_threads=False):
                rows = table_rows(table, first + np.arange(len(table)))
                rows.columns = {name: self._spelt_out(c) for name, c in rows.columns.items()}
                first += len(table)
                yield rows

    def _spelt_out(self, column: pa.Array) -> pa.Array:
        """Parquet stores a repeated text once, so a small file can stand for any amount."""
        if not pa.types.is_dictionary(column.type):
            return column
        text = as_text(column.dictionary)
        size = pc.sum(pc.binary_length(text).take(column.indices)).as_py() or 0
        check_expansion(size, self._stream.size)
        return text.take(column.indices)
