"""Files of delimited text: their encoding, and their rows in blocks. `headers` and `body` parse the lines."""

import codecs
import itertools
import re
from collections.abc import Iterator, Sequence
from functools import partial
from typing import IO

import pyarrow as pa

from sigfactor.data.readers import layouts, matching
from sigfactor.data.readers.body import Body
from sigfactor.data.readers.cells import NO_CHARACTER, decimal_mark, is_nothing
from sigfactor.data.readers.column_sets import ColumnSet, find_column_sets, unread_columns
from sigfactor.data.readers.headers import HEAD_LINES, KEYS, find_header, symbol_in_title
from sigfactor.data.readers.layouts import CELLS, SCHEMAS, Block, FileLayout, Vendor
from sigfactor.data.readers.lines import is_figure, split
from sigfactor.data.readers.options import ReadOptions
from sigfactor.data.storage.parts import LABELS
from sigfactor.runtime.errors import InputError

MAX_LINE = 1 << 20
"""The most bytes that a line may have."""
BLOCK_BYTES = 1 << 23
"""The approximate size, in bytes, of the pieces in which a file is read."""
_SAMPLE_BYTES = 1 << 16
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "gb18030", "cp1252")
_FIRST_FOREIGN_LINES = re.compile(rb"(?:[^\x80-\xff]*+[\x80-\xff]){16}[^\r\n]*")
"""The number of non-ASCII lines from which the encoding is detected.

They are mostly a header, in which no name is cut inside a character.
"""
_FOREIGN_WORD = re.compile(rb"[\x80-\xff]{4,}")
"""A pattern for a longer run of accented letters than any Western word has, which shows a wrong encoding."""
_LINE = re.compile(rb"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
# A spreadsheet that did not know a line's separator saves the whole line as one quoted cell.
_WRAPPED = re.compile(rb'^"((?:[^"\r\n,;\t]*[,;\t]){2}[^"\r\n]*)"(?:[,;\t](?:"")?)*(?=\r?\n)', re.MULTILINE)
_WRAPPED_WITHIN = 4096
"""The number of bytes at a file's start in which a `_WRAPPED` line is looked for."""


def read_text(stream: IO[bytes], source: str, table: str, options: ReadOptions) -> Iterator[Block]:
    """The rows of a text file, every cell still as text.

    Parameters
    ----------
    stream
        The file's bytes.
    source
        Its name.
    table
        The kind of table that it holds.
    options
        What the user has said about it.
    """
    pieces = _pieces(stream, source, options.encoding)
    first = next(pieces, b"").removeprefix(codecs.BOM_UTF8)
    start = first[:_WRAPPED_WITHIN]
    if b'"' in start and _WRAPPED.search(start):
        first = _WRAPPED.sub(rb"\1", first)
        pieces = (_WRAPPED.sub(rb"\1", piece) for piece in pieces)
    if not first.strip():
        raise InputError(f"{source} is empty. Export it again, or leave it out.")
    if table == CELLS:
        lines = [line.decode() for line in b"".join([first, *pieces]).splitlines()]
        yield Block(FileLayout(Vendor(), ()), pa.table({"line": lines}), range(1, len(lines) + 1), ())
        return

    head = [line[0] for line in itertools.islice(_LINE.finditer(first), 2 * HEAD_LINES)]
    lines = [line.decode().rstrip("\r\n") for line in head]
    header = find_header(lines, source, table, options)
    header_bytes = sum(map(len, head[: header.body]))
    first = first[header_bytes:]
    is_idle = partial(_is_idle, first, header.separator)
    positions = matching.with_live_columns(header.names, header.found, table, header.vendor, options.columns, is_idle)
    column_sets = find_column_sets(
        source, header.names, positions, table, header.vendor, options.columns, header.tickers, header.day
    )
    decimal = options.decimal or _decimal_mark(lines[header.body :], header.separator, column_sets, table)
    title_symbol = symbol_in_title(header, source)

    body = Body(header, column_sets, table, source)
    for piece in itertools.chain([first], pieces):
        rows, numbers = body.parse(piece)
        if not len(rows):
            continue
        unread = unread_columns(header.names, column_sets, body.unnamed_with_values(rows))
        for symbol, columns in column_sets:
            yield Block(
                layout=layouts.lay_out(header.names, columns, header.vendor),
                rows=pa.table([rows[str(at)] for at in columns.values()], list(columns)),
                lines=numbers,
                unused=(body.unused,),
                symbol=symbol or title_symbol,
                decimal=decimal,
                unread=unread,
                title=header.title,
                day=header.day,
            )
    # A file of bad rows alone gives no block, so no one else would see its record.
    if not body.unused.rows:
        body.unused.refuse_many_bad_rows()


def _is_idle(piece: bytes, separator: str, position: int) -> bool:
    """Whether a column holds nothing but zeros and blanks in the rows of a piece."""
    rows = (split(line[0].decode(), separator) for line in _LINE.finditer(piece))
    return all(is_nothing(cells[position]) for cells in rows if position < len(cells) and any(map(is_figure, cells)))


def _decimal_mark(lines: Sequence[str], separator: str, column_sets: Sequence[ColumnSet], table: str) -> str | None:
    """The decimal mark, if the columns of numbers in these first `lines` show it."""
    fields = set(SCHEMAS[table].fields) - {*KEYS, *LABELS}
    numeric = sorted({at for _, found in column_sets for name, at in found.items() if name in fields})
    rows = (split(line, separator) for line in lines)
    return decimal_mark(cells[at] for cells in rows if len(cells) > 1 for at in numeric if at < len(cells))


def _refuse_long_lines(piece: bytes, source: str) -> None:
    start = 0
    while len(piece) - start > MAX_LINE:
        stop = start + MAX_LINE + 1
        # Go on from the last line end within the limit.
        line_end = piece.rfind(b"\n", start, stop)
        if line_end < 0:
            line_end = piece.rfind(b"\r", start, stop)
        start = line_end + 1
        if line_end < 0:
            raise InputError(f"{source} has a line longer than the limit of {MAX_LINE:,} bytes. Is it a table?")


def _pieces(stream: IO[bytes], source: str, encoding: str | None) -> Iterator[bytes]:
    """The file as UTF-8, cut at line ends. A byte that is no character becomes the sign for one."""
    sample = stream.read(_SAMPLE_BYTES)
    if not encoding:
        foreign = None if sample.isascii() or b"\0" in sample else _FIRST_FOREIGN_LINES.match(sample)
        encoding = _encoding_of(foreign[0] if foreign else sample)
    if encoding is None:
        raise InputError(f"{source} is not text in a known encoding. If it is text, give --encoding.")
    stream.seek(0)
    decoder = codecs.getincrementaldecoder("utf-8" if encoding == "ascii" else encoding)("replace")
    rest = b""
    is_last = False
    while not is_last:
        more = stream.read(BLOCK_BYTES)
        is_last = len(more) < BLOCK_BYTES
        try:
            piece = rest + decoder.decode(more, is_last).encode()
        except UnicodeError:
            raise InputError(f"{source} is not {encoding}. Give its encoding with --encoding.") from None
        _refuse_long_lines(piece, source)
        cut = len(piece) if is_last else _end_of_whole_lines(piece)
        rest = piece[cut:]
        yield piece[:cut]


def _end_of_whole_lines(piece: bytes) -> int:
    line_end = piece.rfind(b"\n")
    if line_end < 0:
        # A carriage return at the very end may be half of a Windows line end.
        line_end = piece.rfind(b"\r", 0, -1)
    return line_end + 1


def _encoding_of(sample: bytes) -> str | None:
    """The encoding of some bytes, among `_ENCODINGS`; None if they are no text."""
    import chardet

    encoding = chardet.detect(sample, include_encodings=_ENCODINGS, compat_names=False)["encoding"]
    words = _FOREIGN_WORD.findall(sample) if encoding == "cp1252" else []
    if not words:
        return encoding
    # One cut character rules out the true encoding, and nearly any bytes are valid cp1252.
    up_to_the_cuts = [codecs.utf_8_decode(word, "replace", False)[0] for word in words]
    return "gb18030" if NO_CHARACTER in "".join(up_to_the_cuts) else "utf-8"


def decoded(content: bytes, source: str) -> str:
    """The text of a small file, in whichever encoding it has.

    Parameters
    ----------
    content, source
        Its bytes, and its name for errors.
    """
    try:
        return content.decode(_encoding_of(content) or "utf-8")
    except UnicodeError:
        raise InputError(f"{source} is not text in a known encoding. Save it as UTF-8.") from None
