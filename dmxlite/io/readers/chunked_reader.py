"""Reads a text file as UTF-8 chunks of complete lines. A block is a read of raw bytes that ends anywhere."""

import re
import sys
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise
from pathlib import Path

from dmxlite.common.diagnostics import Diagnostics
from dmxlite.common.errors import DataError
from dmxlite.io.readers.decoding import TextDecoder, detect_bom
from dmxlite.io.readers.file_access import (
    GZIP_SIGNATURE,
    ZSTD_SIGNATURE,
    open_decompressed,
    quote_file_name,
    translate_read_errors,
)

type ByteRange = tuple[int, int]

FIRST_BLOCK_BYTES = 1 << 18
BLOCK_BYTES = 1 << 21
_MAX_PARTITION_BYTES = 1 << 26
_DECOMPRESS_HINT = "extract it first; only gzip and Zstandard are read directly"
# By file signature: the description of a binary format that was opened as text, and the hint.
_BINARY_FORMATS = frozendict(
    {
        rb"PAR1\x15": ("a Parquet file", "give FORMAT = 'parquet'"),
        rb"ARROW1\0|\xff{4}": ("an Arrow file", "give FORMAT = 'arrow'"),
        rb"SQLite format 3\0": ("a SQLite database", "give FORMAT = 'sqlite'"),
        rb"(?s).{8}DUCK.\0": ("a DuckDB database", "give FORMAT = 'duckdb'"),
        rb"PK\x03\x04": ("a ZIP archive", "extract it first; if it is a workbook, give FORMAT = 'xlsx'"),
        rb"\xd0\xcf\x11\xe0": ("an Office document", "if it is a workbook, give FORMAT = 'xlsx'"),
        rb"BZh\d1AY&SY|\xfd7zXZ|7z\xbc\xaf|Rar!\x1a": ("a compressed archive", _DECOMPRESS_HINT),
    }
)


def iter_utf8_chunks(
    path: Path,
    encoding: str | None,
    diagnostics: Diagnostics,
    quote_char: bytes = b"",
    byte_range: ByteRange | None = None,
) -> Iterator[bytes]:
    """Yield `byte_range` of `path` as UTF-8 chunks that end on a line boundary.

    With `quote_char`, a boundary has an even count of quotes before it if possible. That is a heuristic,
    since an unquoted cell may contain a quote.
    """
    blocks = _iter_blocks(path, byte_range)
    block = next(blocks, b"")
    if byte_range is None or not byte_range[0]:
        _reject_binary_format(path, block)
    decoder = TextDecoder(quote_file_name(path), encoding, "ENCODING", diagnostics)
    block = decoder.strip_bom(block)
    # In an encoding such as UTF-16, line boundaries can be found only after decoding.
    decodes_blocks = decoder.encoding is not None

    def to_utf8(chunk: bytes) -> bytes:
        return chunk if decodes_blocks or chunk.isascii() else decoder.decode(chunk).encode()

    pending: list[bytes] = []
    while block:
        next_block = next(blocks, b"")
        if decodes_blocks:
            block = decoder.decode(block, final=not next_block).encode()
        quote_count = pending[-1].count(quote_char) if quote_char and pending else 0
        if end := _find_last_boundary(block, quote_char, quote_count % 2) if next_block else len(block):
            yield to_utf8(b"".join([*pending, memoryview(block)[:end]]))
            pending = []
        pending.append(block[end:])
        block = next_block
    if remainder := b"".join(pending):
        yield to_utf8(remainder)


def split_byte_ranges(path: Path, partition_count: int, quote_char: bytes) -> list[ByteRange | None]:
    """Split `path` on line boundaries into about `partition_count` ranges or more; [None] if it cannot be."""
    with translate_read_errors(path), path.open("rb") as raw:
        signature, file_size = raw.read(4), path.stat().st_size
    is_compressed = signature.startswith((GZIP_SIGNATURE, ZSTD_SIGNATURE))
    if not partition_count or is_compressed or detect_bom(signature)[0] not in (None, "utf-8"):
        return [None]
    partition_bytes = min(max(file_size // partition_count, BLOCK_BYTES), _MAX_PARTITION_BYTES)
    boundaries, offset, quote_parity = [0], 0, 0
    for block in _iter_blocks(path):
        is_full = file_size > offset + len(block) >= boundaries[-1] + partition_bytes
        if is_full and (end := _find_last_boundary(block, quote_char, quote_parity)):
            boundaries.append(offset + end)
        offset += len(block)
        if quote_char:
            quote_parity = (quote_parity + block.count(quote_char)) % 2
    return list(pairwise([*boundaries, file_size]))


def detect_file_encoding(path: Path, diagnostics: Diagnostics) -> str | None:
    """Return the encoding that `iter_utf8_chunks` detects in a splittable file; None if it is ASCII."""
    decoder = TextDecoder(quote_file_name(path), None, "ENCODING", diagnostics)
    for block, next_block in pairwise(chain(_iter_blocks(path), [b""])):
        if not block.isascii():
            return decoder.detect_encoding(block + next_block)
    return None


def drop_last_lines(chunks: Iterable[bytes], line_count: int) -> Iterator[bytes]:
    """Yield `chunks` without the last `line_count` lines and the blank lines after them."""
    pending = b""
    for chunk in chunks:
        if line_count:
            text = pending + chunk
            end = sum(map(len, text.rstrip(b" \t\r\n\x1a").splitlines(keepends=True)[:-line_count]))
            chunk, pending = text[:end], text[end:]
        if chunk:
            yield chunk


def _iter_blocks(path: Path, byte_range: ByteRange | None = None) -> Iterator[bytes]:
    with open_decompressed(path) as file:
        offset, end = byte_range or (0, sys.maxsize)
        if offset:
            file.seek(offset)
        block_size = 0
        while block := file.read(min(block_size or FIRST_BLOCK_BYTES, end - offset)):
            yield block
            offset += len(block)
            block_size = block_size or _choose_block_size(block)


def _choose_block_size(first_block: bytes) -> int:
    """Each column has a fixed cost per chunk, so long lines get larger blocks."""
    line_bytes = len(first_block) // (first_block.count(b"\n") + 1)
    return BLOCK_BYTES * min(1 + line_bytes // 1000, 4)


def _reject_binary_format(path: Path, first_block: bytes) -> None:
    for signature, (description, hint) in _BINARY_FORMATS.items():
        if re.match(signature, first_block):
            raise DataError(f"{quote_file_name(path)} is {description}, not text", hint=hint)


def _find_last_boundary(block: bytes, quote_char: bytes, quote_parity: int) -> int:
    """Return the offset after the last line end outside quotes, else after the last line end, else 0.

    `quote_parity` is 1 if `block` starts inside quotes.
    """
    newline = b"\n" if b"\n" in block else b"\r"
    last_end = end = block.rfind(newline, 0, len(block) - (newline == b"\r")) + 1
    if quote_char and (quote_parity or quote_char in block):
        quote_parity += block.count(quote_char, 0, end)
        while quote_parity % 2 and end:
            previous_end = block.rfind(newline, 0, max(0, block.rfind(quote_char, 0, end))) + 1
            quote_parity += block.count(quote_char, previous_end, end)
            end = previous_end
    return end or last_end
