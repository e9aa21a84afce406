"""Print a CSV file as a Markdown table."""
import argparse
import csv
import sys

from tabulate import tabulate

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--delimiter", default=",")
parser.add_argument("file", nargs="?", default="/dev/stdin")
args = parser.parse_args()


def cell(text: str) -> str:
    return " ".join(text.splitlines()).replace("|", "\\|")


try:
    with open(args.file, encoding="utf-8-sig", newline="") as file:
        rows = [[cell(text) for text in row] for row in csv.reader(file, delimiter=args.delimiter) if row]
except (OSError, UnicodeDecodeError, csv.Error) as error:
    sys.exit(f"cannot read {args.file}: {error}")
if not rows:
    sys.exit("the input has no rows")

width = max(len(row) for row in rows)
header, *body = [row + [""] * (width - len(row)) for row in rows]
print(tabulate(body, headers=header, tablefmt="github", disable_numparse=True))
