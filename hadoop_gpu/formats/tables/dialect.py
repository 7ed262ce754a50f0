"""How a text table is written, detected from the top of its file, so that every split reads it alike."""

import functools
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import islice, takewhile
from typing import NamedTuple

from hadoop_gpu.errors import Error
from hadoop_gpu.formats import signatures
from hadoop_gpu.formats.boundaries import terminator_pattern
from hadoop_gpu.formats.tables import columns, grammar, headings, quoting, spellings, sum_rows, summaries, top
from hadoop_gpu.formats.tables.cells import (
    NUMBER,
    Line,
    NotData,
    Row,
    is_gap,
    is_number,
    nonblank_lines,
    split_cells,
)
from hadoop_gpu.formats.tables.delimiters import find_decimal, find_delimiter, is_point_assumed
from hadoop_gpu.settings import Settings

HEAD_BYTES, TAIL_BYTES, _LABEL_COLUMNS = 256 << 10, 16 << 10, 3
_SAMPLE_ROWS, _SAMPLE_BYTES, _FURTHER_ROWS = 100, 32 << 10, 5000
_EXCEL_DELIMITER = re.compile(r'"?sep=([\x01\t !#-*,/:-@\[-`{-~])"?[,;\t]*', re.IGNORECASE)
_SPACED_THOUSANDS = re.compile(r"\s*[+-]?\d{1,3}( \d{3})*([.,]\d+)?\s*")
_COMMENT = re.compile(r"\s*#(?!N/A|[A-Z/0]+[!?])")  # A spreadsheet's errors start alike.


class Dialect(NamedTuple):
    delimiter: str
    decimal: str
    # As the setting: "auto", "multi-line", "single-line" or "text".
    quotes: str
    choice: columns.Choice
    data_start: int
    # For the user to be told: how many lines are passed over, and the columns that were never seen filled.
    titles: int = 0
    empty: tuple[int, ...] = ()
    encoding: str = ""
    # Columns that are not chosen, each with the kinds of label that mark a row of totals in it.
    searches: tuple[tuple[int, int], ...] = ()
    not_data: tuple[NotData, ...] = ()

    # Whether a backslash escapes a quote, and if not, whether a later row may yet show that it does.
    has_escapes: bool = False
    may_have_escapes: bool = False
    # Whether the first rows have a line break inside quotes, and spaces around their cells.
    has_breaks: bool = False
    is_padded: bool = False
    # For `Rows`: the columns whose numbers are dressed, whether Hive's arrays count as cells, and the keys in JSON.
    dressed: tuple[tuple[int, spellings.Spelling], ...] = ()
    has_arrays: bool = False
    json_cells: tuple[tuple[str, int, int], ...] = ()
    # For `Rows`: whether a point may turn out to mark thousands.
    assumes_point: bool = False

    @property
    def quote(self) -> int:
        return grammar.NO_BYTE if self.quotes == "text" else grammar.QUOTE

    @property
    def escape(self) -> int:
        return grammar.BACKSLASH if self.has_escapes else grammar.NO_BYTE

    @property
    def joins_lines(self) -> bool:
        return self.quotes in ("auto", quoting.MULTI_LINE)

    def split(self, line: str) -> list[str]:
        line = line.replace("\x02", self.delimiter) if self.has_arrays else line
        return split_cells(line, self.delimiter, self.quotes != "text", self.has_escapes)

    def cutting(self, record_delimiter: bytes) -> quoting.Quoting:
        return quoting.Quoting(
            self.delimiter, self.has_escapes, self.choice.cells, record_delimiter, self.has_breaks
        )

    def record_from(
        self, fetch: Callable[[int, int], bytes], line: int, size: int, record_delimiter: bytes
    ) -> int:
        """Returns where the first record seems to start, from the start of that line on."""
        return self.cutting(record_delimiter).record_from(fetch, line, size) if self.joins_lines else line


# Stands in for a file whose top is blank. Any later row is then reported, not guessed at.
NO_COLUMNS = Dialect(",", ".", "auto", columns.Choice(0, None), 0)


class _Body(NamedTuple):
    """The first rows, and what stands above them."""

    lines: list[Line]
    rows: list[Row]
    names: Row | None
    start: int
    repeats: list[NotData]


def detect(name: str, head: bytes, settings: Settings) -> Dialect | None:
    """From whole records at the top of a file. None means that all of them are blank."""
    signatures.require_text(name, head)
    if signatures.is_json(name, head) and not settings.delimiter:
        from hadoop_gpu.formats.typed import numeric as json_lines

        return json_lines.detect(name, head, settings)
    if b"\x02" in head and not settings.columns and (items := top.items_of_arrays(head)):
        return _detect(name, head.replace(b"\x02", b"\x01"), settings._replace(delimiter="\x01"), items)
    return _detect(name, head, settings, [])


def _detect(name: str, head: bytes, settings: Settings, items: list[int]) -> Dialect | None:
    """`items` are the cells that are the items of Hive's arrays, which then make the record by themselves."""
    start, delimiter = past_given_titles(name, head, settings)
    comments, lines = _comments_and_sample(head, start, settings)
    if not lines:
        return NO_COLUMNS._replace(data_start=len(head)) if start or comments else None
    delimiter = delimiter or find_delimiter([line.text for line in lines], settings.decimal)
    form = plain_form(head, lines, delimiter, settings)._replace(has_arrays=bool(items))
    shape = _measure(name, lines, form)
    if comments and _is_row(comments[-1], shape, form):
        # Rows may start with this sign too, as colours and ranks do.
        kept = len(list(takewhile(lambda line: _is_row(line, shape, form), reversed(comments))))
        comments, shape = comments[:-kept], _measure(name, first_lines(comments[-kept:] + lines), form)
    first = columns.first_file(settings)
    titles = _count_titles(shape, first, settings)
    _refuse_lone_column(name, shape, titles, settings)
    body = _find_header(name, head, shape, titles, comments, form, settings)
    rows = body.rows + _further_rows(head, shape.lines[-1].end, body.rows, form, settings)
    numeric = top.numeric_columns(rows)
    choice = _choose(name, body.names, rows, items or numeric, settings)._replace(has_titles=titles > 0)
    searches: dict[int, int] = {}
    not_data = body.repeats
    if choice.columns and not settings.keep_totals:
        is_all = len(head) < _SAMPLE_BYTES and not any(lines_of(head, shape.lines[-1].end, settings))
        searches = summaries.searches(body.rows, is_all, choice.cells, choice.columns, numeric, form.encoding)
        if len(body.lines) > 2:
            not_data += _find_sums(name, head, body, form._replace(choice=choice), numeric, settings)
    empty = [c for c in range(choice.cells) if rows and all(r[c] in top.EMPTY for r in rows if c < len(r))]
    decimal, dressed = find_decimal(name, rows, choice, delimiter, settings.decimal)
    return form._replace(
        decimal=decimal,
        assumes_point=decimal == "." and not settings.decimal and is_point_assumed(rows, delimiter),
        dressed=dressed,
        choice=choice,
        data_start=body.start if titles or comments or body.names else start,
        titles=len(comments) + titles,
        empty=tuple(empty),
        searches=tuple(searches.items()),
        not_data=tuple(not_data),
    )


def _find_sums(
    name: str, head: bytes, body: _Body, form: Dialect, numeric: list[int], settings: Settings
) -> list[NotData]:
    chosen, lines_from = form.choice.columns, functools.partial(lines_of, head, settings=settings)
    labels = sorted(set(range(form.choice.cells)).difference(numeric, chosen))[:_LABEL_COLUMNS]
    is_short, lines, rows = len(head) < _SAMPLE_BYTES, body.lines, body.rows
    if labels and is_short and sum_rows.may_have_sums(b"\n" + head[lines[0].start :], form.delimiter):
        lines = list(lines_from(lines[0].start))
        rows = [form.split(line.text) for line in lines]
    is_all = is_short and not any(lines_from(lines[-1].end))
    sums = [lines[at] for at in sum_rows.sums_among(rows, chosen, labels, is_all)] if labels else []
    # The head of a longer file is full but for part of a line.
    if len(head) + 2 * len(body.lines[-1].text) < HEAD_BYTES:
        found = sum_rows.closing_sum(lines_from, form.split, body.lines[0], len(head), chosen, numeric)
    else:
        found = []
    if is_short:
        return found + [NotData(line.text, True, summaries.REASON) for line in sums]
    found += sum_rows.far_last_row(body.lines[::-1], form.split, chosen, 0)  # A `ROLLUP` may put it first.
    searched = dict.fromkeys(labels, summaries.TOTAL | summaries.GROUP_TOTAL | summaries.AVERAGE)
    sums = [
        line for line in sums if not summaries.is_labelled(form.split(line.text), searched, form.encoding)
    ]
    later = sum_rows.common_start(sums, form.delimiter)
    if sums and not later:
        raise Error(
            f"{name}: the row {sums[0].text[:80]!r} sums up others, and later rows like it could not be told from "
            "data. Remove them, or to read them as data pass -D hadoop_gpu.keep.totals=true"
        )
    return found + later


def with_last_row(found: Dialect, tail: bytes, size: int, settings: Settings) -> Dialect:
    """Adds the total that a long file of that size may end in. `tail` starts anywhere in a line."""
    if settings.keep_totals or size < HEAD_BYTES // 2 or not found.choice.columns or found.json_cells:
        return found
    lines = list(nonblank_lines(tail, settings.record_delimiter, 0, found.encoding))[1:][-_SAMPLE_ROWS:]
    last = sum_rows.far_last_row(lines, found.split, found.choice.columns, size)
    return found._replace(not_data=(*found.not_data, *last))


def _count_titles(shape: top.Top, first: columns.FirstFile | None, settings: Settings) -> int:
    if settings.title_rows is not None or settings.header == "false":
        return 0
    titles = shape.count_titles()
    if titles and first and not first.has_titles and settings.header == "auto":
        # The user hears only of the first file's titles, so with no header below them these are bad rows.
        return titles * top.is_header(shape.rows[titles:], shape.numeric, bool(first.names))
    return titles


def _find_header(
    name: str,
    head: bytes,
    shape: top.Top,
    titles: int,
    comments: list[Line],
    form: Dialect,
    settings: Settings,
) -> _Body:
    lines, rows, names = shape.lines[titles:], shape.rows[titles:], None
    first = columns.first_file(settings)
    follows_headless = bool(first and first.is_input and not first.names)
    if comments and not titles and settings.header != "false" and any(map(is_number, rows[0])):
        names = _names_in_comment(comments[-1].text, shape, form)
    is_detected = settings.header == "auto" and top.is_header(rows, shape.numeric, not follows_headless)
    if not is_detected and (names or settings.header != "true"):
        if (
            settings.header == "auto"
            and not names
            and headings.may_be_header(rows, shape.numeric, follows_headless)
        ):
            raise unlike(name, lines[0])
        return _Body(lines, rows, names, lines[0].start, [])
    names = [""] * shape.has_row_names(titles) + rows[0]
    if (
        settings.title_rows is None
        and rows[1:]
        and headings.may_be_second_header(names, rows[1:], shape.numeric)
    ):
        ends = terminator_pattern(settings.record_delimiter)
        upper, lower = (len(ends.findall(head, 0, line.start)) for line in lines[:2])
        remedy = f"-D hadoop_gpu.header=true with -D hadoop_gpu.title.rows={lower} if it is, or ={upper} if it is data"
        raise unlike(name, lines[1], remedy)
    repeats = headings.repeats(lines[0].text, form.delimiter, rows, shape.numeric)
    return _Body(lines[1:], rows[1:], names, lines[0].end, repeats)


def unlike(
    name: str, line: Line, remedy: str = "-D hadoop_gpu.header=true or -D hadoop_gpu.header=false"
) -> Error:
    return Error(
        f"{name}: the row {line.text[:80]!r} is unlike those below it, and may be a header. Pass {remedy}"
    )


def _choose(
    name: str, names: Row | None, rows: list[Row], numeric: list[int], settings: Settings
) -> columns.Choice:
    cells, first = len(names) if names else top.usual_width(rows), columns.first_file(settings)
    while cells > 1 and not any(row[cells - 1] for row in [names or [], *rows] if len(row) >= cells):
        cells -= 1
    choice = columns.Choice(cells, tuple(names[:cells]) if names else None)
    if not (rows or settings.columns or first):
        return choice
    choice = columns.choose(name, settings, choice.names, cells, [c for c in numeric if c < cells])
    if first:
        unseen = first.unseen_in(choice.names, cells)
    else:
        unseen = [] if settings.columns else top.unseen_columns(name, rows, choice)
    return choice._replace(unseen=tuple(sorted(set(unseen).difference(choice.columns, [choice.id_column]))))


def lines_of(head: bytes, start: int, settings: Settings) -> Iterator[Line]:
    joins_lines = (
        settings.quotes in ("auto", quoting.MULTI_LINE) and b"\x01" not in head[:4096].partition(b"\n")[0]
    )
    has_escapes = quoting.uses_backslash(head, settings.escape) if joins_lines else None
    return nonblank_lines(head, settings.record_delimiter, start, settings.encoding, has_escapes)


def past_given_titles(name: str, head: bytes, settings: Settings) -> tuple[int, str]:
    """Where the lines to detect from start, and the delimiter if the settings or Excel's first line give it."""
    first = next(lines_of(head, 0, settings), None)
    excel = first and _EXCEL_DELIMITER.fullmatch(first.text)
    start = first.end if first and excel else 0
    if count := settings.title_rows:
        last = next(
            islice(terminator_pattern(settings.record_delimiter).finditer(head), count - 1, None), None
        )
        if last is None and len(head) > HEAD_BYTES // 2:
            raise Error(f"{name}: hadoop_gpu.title.rows reaches past the first {HEAD_BYTES >> 10} KiB")
        start = last.end() if last else len(head)
    return start, settings.delimiter or (excel[1] if excel else "")


def _comments_and_sample(head: bytes, start: int, settings: Settings) -> tuple[list[Line], list[Line]]:
    comments: list[Line] = []
    if settings.title_rows is None:
        lines = lines_of(head, start, settings)
        comments = list(takewhile(lambda line: _COMMENT.match(line.text), lines))
    sample = first_lines(lines_of(head, comments[-1].end if comments else start, settings))
    if sample or not comments:
        return comments, sample
    # Every line starts with the sign. If it stands alone, the lines are comments, and otherwise rows.
    spaced = list(takewhile(lambda line: line.text.lstrip().startswith("# "), comments))
    return spaced, first_lines(comments[len(spaced) :])


def first_lines(lines: Iterable[Line]) -> list[Line]:
    sample: list[Line] = []
    for line in islice(lines, _SAMPLE_ROWS):
        sample.append(line)
        if len(sample) >= 5 and sample[-4].end - sample[0].start > _SAMPLE_BYTES:
            break
    return sample


def plain_form(head: bytes, lines: list[Line], delimiter: str, settings: Settings) -> Dialect:
    """Returns the dialect as far as its delimiter and quotes."""
    quotes, has_escapes = settings.quotes, quoting.uses_backslash(head, settings.escape)
    if delimiter == "\x01" and quotes in ("auto", quoting.MULTI_LINE):
        quoted = sum(bool(re.search(r'(^|\x01)"[^\x01]*"(\x01|$)', line.text)) for line in lines[-3:])
        quotes = "text" if quoted < len(lines[-3:]) else quotes  # Hive quotes nothing.
    return NO_COLUMNS._replace(
        delimiter=delimiter,
        quotes=quotes,
        encoding=settings.encoding,
        has_escapes=has_escapes,
        may_have_escapes=settings.escape == "auto" and not has_escapes and quotes != "text",
        has_breaks=quotes != "text" and any("\n" in line.text or "\r" in line.text for line in lines),
    )


def _measure(name: str, lines: list[Line], form: Dialect) -> top.Top:
    rows = [form.split(line.text) for line in lines]
    later = [row for row in rows if any(map(is_number, row))] or rows[len(rows) // 2 :]
    later = later[-max(len(later) // 2, 3) :]
    width = top.usual_width(later)
    columns.check_width(name, width)
    numeric = top.numeric_columns([row for row in later if len(row) == width])
    return top.Top(lines, rows, form.delimiter, width, numeric)


def _is_row(line: Line, shape: top.Top, form: Dialect) -> bool:
    row = form.split(line.text)
    is_spaced = line.text.lstrip().startswith("# ")
    return not is_spaced and len(row) == shape.width and 0 not in shape.numeric and shape.is_data(row)


def _names_in_comment(text: str, shape: top.Top, form: Dialect) -> list[str] | None:
    """NumPy writes its header as a comment."""
    for names in (form.split(text.lstrip("# \t")), form.split(text)):
        if len(names) == shape.width and not any(map(is_number, names)):
            return names
    return None


def _refuse_lone_column(name: str, shape: top.Top, titles: int, settings: Settings) -> None:
    if shape.delimiter not in ", " or settings.delimiter or settings.header == "false":
        return
    above, *lines = shape.lines[max(titles - 1, 0) :]
    is_heading = (
        lines
        and above.end == lines[0].start
        and shape.delimiter not in above.text.strip()
        and re.search(r"[^\W\deE]", above.text)
    )
    if not is_heading or shape.width == 1:
        return
    if shape.delimiter == " " and all(_SPACED_THOUSANDS.fullmatch(line.text) for line in lines):
        raise Error(
            f"{name}: {above.text[:40]!r} may head one column with thousands marks, or be a title above several. "
            "Pass -D hadoop_gpu.delimiter=';' for the one, or -D hadoop_gpu.delimiter=space for the other"
        )
    has_commas = shape.delimiter == "," and not settings.decimal and shape.width == 2
    if has_commas and all(NUMBER[","].fullmatch(line.text.strip()) for line in lines):
        raise Error(
            f"{name}: {above.text[:40]!r} may head one column with decimal commas, or be a title above two. "
            "Pass -D hadoop_gpu.decimal=, or -D hadoop_gpu.delimiter=comma"
        )


def _further_rows(
    head: bytes, start: int, rows: list[list[str]], form: Dialect, settings: Settings
) -> list[list[str]]:
    """Later rows of the head that show what the first do not: a column's kind, or a decimal mark."""
    if not rows:
        return []
    unseen = [
        column
        for column in range(top.usual_width(rows))
        if all(is_gap(row[column]) for row in rows if column < len(row))
    ]
    marks = ",." if form.delimiter == ";" else ","
    comma = rb'"[+-]?\d+,\d+"' if form.delimiter == "," else rb"\d[%b]\d" % marks.encode()
    has_marks = any(("." in cell or "," in cell) and is_number(cell) for row in rows for cell in row)
    wants_marks = not has_marks and re.search(comma, head[start:HEAD_BYTES])
    if not unseen and not wants_marks:
        return []

    def telling() -> Iterator[list[str]]:
        lines = lines_of(head, start, settings)
        for line in takewhile(lambda line: line.end < HEAD_BYTES, islice(lines, _FURTHER_ROWS)):
            row = form.split(line.text)
            if any(column < len(row) and not is_gap(row[column]) for column in unseen) or (
                wants_marks and any(mark in cell and is_number(cell) for cell in row for mark in marks)
            ):
                yield row

    return list(islice(telling(), min(len(rows), _SAMPLE_ROWS)))
