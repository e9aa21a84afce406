#!/usr/bin/env python3
"""Print the type and the statistics of each column of a CSV file."""

from __future__ import annotations

import argparse
import csv
import datetime
import io
import itertools
import json
import math
import re
import statistics
import sys
import unicodedata
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass

MISSING = {"", "na", "n/a", "nan", "null"}
# A leading zero marks a code, such as a postcode, which has no mean.
INTEGER = re.compile(r"[+-]?(0|[1-9][0-9]*)")
NUMBER = re.compile(r"[+-]?((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?")
DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
FIGURE = re.compile(r"\W*\d[\d\W]*")  # such as $3, 1,5 or 01/02/2025


@dataclass
class Column:
    """What is known of one column."""

    name: str
    type: str
    missing: int
    distinct: int
    statistics: dict[str, float | str]
    commonest: dict[str, int]


def warn(message: str) -> None:
    print(f"warning: {message}", file=sys.stderr)


def is_number(value: str) -> bool:
    return bool(NUMBER.fullmatch(value)) and math.isfinite(float(value))


def is_date(value: str) -> bool:
    try:
        datetime.date.fromisoformat(value)
    except ValueError:
        return False
    return bool(DATE.fullmatch(value))


def type_of(values: Counter[str]) -> str:
    if not values:
        return "empty"
    if all(is_number(value) for value in values):
        whole = all(INTEGER.fullmatch(value) for value in values)
        return "integer" if whole else "number"
    if all(is_date(value) for value in values):
        return "date"
    if all(value.lower() in ("true", "false") for value in values):
        return "boolean"
    return "text"


def describe(name: str, values: Counter[str], rows: int) -> Column:
    kind = type_of(values)
    column = Column(name, kind, rows - sum(values.values()), len(values), {}, {})
    if kind in ("integer", "number"):
        convert = int if kind == "integer" else float
        numbers = [convert(value) for value in values.elements()]
        column.distinct = len(set(numbers))
        column.statistics = {
            "min": min(numbers),
            "max": max(numbers),
            "mean": statistics.mean(numbers),
            "median": statistics.median(numbers),
        }
    elif kind == "date":
        column.statistics = {"min": min(values), "max": max(values)}
    else:
        column.commonest = dict(values.most_common(3))
        odd = [value for value in values if not is_number(value) and not is_date(value)]
        if odd and (len(odd) < len(values) / 2 or all(map(FIGURE.fullmatch, odd))):
            warn(f"{name!r} is text: {odd[0]!r} is no plain number or YYYY-MM-DD date")
    return column


def summarize(lines: Iterator[str], delimiter: str | None) -> tuple[int, list[Column]]:
    """Return the number of rows, and the columns."""
    skipped = 0
    for first in lines:
        if first.strip():
            break
        skipped += 1
    else:
        raise ValueError("there is no header row")
    delimiter = delimiter or max(",;\t|", key=re.sub(r'"[^"]*"', "", first).count)
    reader = csv.reader(
        itertools.chain([first], lines), delimiter=delimiter, skipinitialspace=True
    )
    names = [name.strip() for name in next(reader)]
    counts: list[Counter[str]] = [Counter() for _ in names]
    rows = 0
    for row in reader:
        cells = [unicodedata.normalize("NFC", cell.strip()) for cell in row]
        if any(cells[len(names) :]):
            raise ValueError(
                f"line {skipped + reader.line_num} has {len(cells)} cells and the"
                f" header has {len(names)}; see --skip and --delimiter"
            )
        rows += any(cells)
        if cells and cells[0].lower() in ("total", "grand total", "sum"):
            warn(f"line {skipped + reader.line_num} looks like totals, and is counted")
        for count, cell in zip(counts, cells):
            if cell.lower() not in MISSING:
                count[cell] += 1
    used = [(name, count) for name, count in zip(names, counts) if name or count]
    if not all(name for name, _ in used):
        warn("a column has no name; if the header is further down, use --skip")
    return rows, [describe(name, count, rows) for name, count in used]


def show(value: float | str) -> str:
    """Format a value for one cell of the table."""
    if isinstance(value, float):
        return f"{round(value, 2):.15g}" if abs(value) >= 1 else f"{value:.3g}"
    text = "".join(c if c.isprintable() else " " for c in str(value))
    return text if len(text) <= 30 else text[:27] + "..."


def print_table(rows: int, columns: list[Column]) -> None:
    table = [["column", "type", "missing", "distinct", "summary"]]
    for c in columns:
        facts = [f"{key} {show(value)}" for key, value in c.statistics.items()]
        facts += [f"{show(value)} ({count})" for value, count in c.commonest.items()]
        table.append(
            [show(c.name), c.type, str(c.missing), str(c.distinct), "; ".join(facts)]
        )
    widths = [max(map(len, cells)) for cells in zip(*table)]
    print(f"{rows} rows, {len(columns)} columns\n")
    for line in table:
        print("  ".join(map(str.ljust, line, widths)).rstrip())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", default="-", help="- is standard input")
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument("--delimiter", help="one character; found from the header")
    parser.add_argument("--encoding", default="utf-8-sig", help="UTF-8 by default")
    parser.add_argument("--skip", type=int, default=0, help="lines above the header")
    args = parser.parse_args()
    if args.delimiter is not None and len(args.delimiter) != 1:
        parser.error("--delimiter takes one character")

    csv.field_size_limit(1 << 24)
    source = sys.stdin.fileno() if args.file == "-" else args.file
    try:
        with open(source, encoding=args.encoding, newline="") as file:
            # Blanking skipped lines keeps the line numbers in errors true.
            lines = ("" if i < args.skip else line for i, line in enumerate(file))
            rows, columns = summarize(lines, args.delimiter)
    except UnicodeError as error:
        sys.exit(f"{args.file}: {error}; name the file's encoding with --encoding")
    except OSError as error:
        sys.exit(f"{args.file}: {error.strerror}")
    except (ValueError, LookupError, csv.Error) as error:
        sys.exit(f"{args.file}: {error}")

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    if args.json:
        report = {"rows": rows, "columns": [asdict(column) for column in columns]}
        print(json.dumps(report, indent=2, ensure_ascii=False))
    else:
        print_table(rows, columns)


if __name__ == "__main__":
    main()
