"""Open a text file, a workbook or a Parquet file as numbered rows of text."""

import gzip
import io
import re
import shutil
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime, time
from functools import partial
from itertools import islice
from tempfile import TemporaryFile
from typing import Any

import chardet
import clevercsv
import pyarrow as pa
import pyarrow.parquet as pq
from python_calamine import CalamineError, CalamineWorkbook

from knnkit.cli.blocks import Block, Row
from knnkit.cli.messages import say
from knnkit.cli.options import Reading
from knnkit.cli.quoting import plain_rows, quoted_rows
from knnkit.cli.remarks import Remarks
from knnkit.display import listed

# Other code pages are too like Windows-1252 to tell from it by a few names.
ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
DELIMITERS = {",": "commas", ";": "semicolons", "\t": "tabs"}
ONE_COLUMN = "\x1f"  # A delimiter that text does not hold.
LIST_SEPARATOR = "|"
ENCODING_BYTES = DIALECT_LETTERS = BLOCK_CELLS = 1 << 16
DIALECT_LINES = 60

_DAMAGE = (EOFError, zlib.error, gzip.BadGzipFile, CalamineError, pa.ArrowException)


@dataclass
class Source:
    """`header`, `kinds` and `decimal` are what the format itself declares, where it does."""

    rows: Iterator[Row | Block]
    row_word: str = "row"
    delimiter: str | None = None
    header: list[str] | None = None
    kinds: dict[int, str] = field(default_factory=dict)
    decimal: str | None = None
    remarks: Remarks | None = None
    hides_errors: bool = False  # Cells such as #DIV/0! arrive empty.


@contextmanager
def open_source(path: str, name: str, reading: Reading) -> Iterator[Source]:
    """The first bytes say what the file is, because standard input has no extension."""
    with ExitStack() as stack:
        file: Any = sys.stdin.buffer if path == "-" else stack.enter_context(open(path, "rb"))
        try:
            if path == "-" or not file.seekable():
                file, pipe = stack.enter_context(TemporaryFile()), file
                shutil.copyfileobj(pipe, file)
            if _starts_with(file, b"\x1f\x8b"):
                file = stack.enter_context(gzip.open(file))
            if _starts_with(file, b"PAR1"):
                yield _parquet(file)
            elif _starts_with(file, b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
                yield _workbook(file, name, reading.sheet)
            else:
                encoding = reading.encoding or _encoding(file, name)
                text = stack.enter_context(io.TextIOWrapper(file, encoding, newline=""))
                yield _text(text, name, reading)
        except _DAMAGE as error:
            raise ValueError(
                f"{name} is damaged, or is not a table ({error}). Save it again as CSV or xlsx."
            ) from None
        except UnicodeDecodeError as error:
            near = error.object[max(0, error.start - 20) : error.end + 20]
            raise ValueError(
                f"{name} is not all {error.encoding} text, near {near!r}. Save it as UTF-8, or "
                "name its encoding with --encoding."
            ) from None


def _starts_with(file: Any, *signatures: bytes) -> bool:
    file.seek(0)
    start = file.read(4)
    file.seek(0)
    return bool(start.startswith(signatures))


def _encoding(file: Any, name: str) -> str:
    # The first accent may come a million rows in, and the ASCII before it says nothing.
    blocks = iter(partial(file.read, ENCODING_BYTES), b"")
    sample = next((each + next(blocks, b"") for each in blocks if not each.isascii()), b"")
    file.seek(0)
    sample = sample or file.read(ENCODING_BYTES)
    file.seek(0)
    found = chardet.detect(
        sample, max_bytes=ENCODING_BYTES + 4, include_encodings=ENCODINGS, compat_names=False
    )["encoding"]
    if found is None:
        raise ValueError(
            f"{name} is not CSV, TSV, a workbook or Parquet. If it is text, pass --encoding."
        )
    if found == "cp1252":
        say(f"{name} is read as Windows-1252. If its letters come out wrong, pass --encoding.")
    return found


def _text(text: io.TextIOWrapper, name: str, reading: Reading) -> Source:
    delimiter = reading.delimiter
    if delimiter is None:
        sample = "".join(islice(filter(str.strip, text), DIALECT_LINES))[:DIALECT_LETTERS]
        dialect = clevercsv.Detector().detect(sample.replace("\0", ""), list(DELIMITERS))
        if dialect is None:
            raise ValueError(f"What separates the cells of {name} is unclear. Pass --delimiter.")
        delimiter = dialect.delimiter
        text.seek(0)
    mark, remarks = delimiter or ONE_COLUMN, Remarks(name, "line")
    rows = plain_rows(text, mark) if reading.no_quotes else quoted_rows(text, mark, remarks)
    return Source(rows, "line", delimiter, remarks=remarks)


def _workbook(file: Any, name: str, wanted: str | None) -> Source:
    book = CalamineWorkbook.from_filelike(file)
    titles = book.sheet_names
    chosen = [title for title in titles if wanted is None or title.casefold() == wanted.casefold()]
    if not chosen:
        raise ValueError(f"{name} has no sheet {wanted!r}. Its sheets are {listed(titles, 50)}.")
    sheets = (book.get_sheet_by_name(title, load_merged_cells=False) for title in chosen)
    sheet = next((each for each in sheets if each.height), None)
    if sheet is None:
        return Source(iter(()))
    if len(chosen) > 1:
        say(f"{name} has {len(titles)} sheets, and {sheet.name!r} is read. --sheet picks another.")
    rows = ([_cell_text(cell) for cell in row] for row in sheet.iter_rows())
    return Source(enumerate(rows, 1), hides_errors=True)


def _cell_text(cell: Any) -> str:
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    if isinstance(cell, datetime) and cell.time() == time():
        return str(cell.date())
    return str(cell).upper() if isinstance(cell, bool) else str(cell)


def _parquet(file: Any) -> Source:
    parquet = pq.ParquetFile(file)
    # pandas saves the row labels of a frame as a column, though nobody gave it a name.
    fields = [each for each in parquet.schema_arrow if not each.name.startswith("__index_level_")]
    header = [each.name for each in fields]
    kinds = {n: kind for n, each in enumerate(fields) if (kind := _declared_kind(each.type))}
    blocks = _blocks(parquet.iter_batches(1 + BLOCK_CELLS // max(1, len(header)), columns=header))
    return Source(blocks, header=[name.strip() for name in header], kinds=kinds, decimal=".")


def _blocks(batches: Iterator[Any]) -> Iterator[Block]:
    line = 1
    for batch in batches:
        yield Block(line, pa.table(list(map(_column_texts, batch.columns)), batch.schema.names))
        line += len(batch)


def _declared_kind(dtype: Any) -> str | None:
    if isinstance(dtype, pa.ListType | pa.LargeListType):
        return "set"
    return "text" if dtype in ("string", "large_string") or pa.types.is_dictionary(dtype) else None


def _column_texts(column: Any) -> Any:
    if _declared_kind(column.type) == "set":
        flat = _column_texts(column.flatten()).to_pylist()
        items = (re.sub(r"[\\|]", r"\\\g<0>", item) for item in flat)
        lengths = column.value_lengths().fill_null(0).to_pylist()
        return pa.array([LIST_SEPARATOR.join(islice(items, n)) for n in lengths], pa.large_string())
    if not pa.types.is_nested(column.type):
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):  # Such as bytes of no text.
            return column.cast(pa.large_string()).fill_null("")
    texts = ["" if cell is None else _cell_text(cell) for cell in column.to_pylist()]
    return pa.array(texts, pa.large_string())


def list_items(text: str) -> list[str]:
    """The items of a Parquet list again, from the text that stands for it."""
    return [re.sub(r"\\(.)", r"\1", item) for item in re.findall(r"(?:\\.|[^|])+", text)]
