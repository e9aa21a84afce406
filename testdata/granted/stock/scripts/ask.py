"""Asks the service at STOCK_URL about an item, with STOCK_TOKEN if there is one."""

import argparse
import os
from urllib.parse import quote
from urllib.request import Request, urlopen

parser = argparse.ArgumentParser()
parser.add_argument("--item", required=True)
url = f"{os.environ['STOCK_URL']}/{quote(parser.parse_args().item)}"
with urlopen(Request(url, headers={"Authorization": os.environ.get("STOCK_TOKEN", "none")}), timeout=10) as answer:
    print(answer.read().decode())
