"""The limits on input. docs/limits.md says what happens past each."""

MIB = 1 << 20

MAX_RECORD_BYTES = 4 * MIB
MAX_SKIPPED_BYTES = 64 * MIB  # a line this long is no bad record, but the wrong kind of file
MAX_RECORD_LINES = 200  # of one CSV record with line breaks in quoted cells
MAX_DEPTH = 32
MAX_FIELDS = 10_000
MAX_NAME_LENGTH = 1024
MAX_FEATURES = 1000
MAX_CATEGORIES = 16
MAX_KEY_BYTES = 1024  # also of a category
MAX_EXPANSION = 500  # of compressed input, once it has unpacked to FREE_UNPACKED_BYTES
FREE_UNPACKED_BYTES = 128 * MIB

SAMPLE_ROWS = 1000
LOOK_AHEAD_ROWS = 2_000_000
BATCH_CELLS = 1_000_000  # rows times fields, so that short records can't make a huge matrix
