"""Print the answer to a GET request that carries API_TOKEN."""
import os
import shutil
import sys
import urllib.request


class NoRedirects(urllib.request.HTTPRedirectHandler):
    """A redirect would take the token along."""

    def redirect_request(self, *_args: object, **_named: object) -> None:
        return None


if len(sys.argv) != 2 or not sys.argv[1].startswith("https://"):
    sys.exit("usage: get.py https://HOST/PATH")
if not os.environ.get("API_TOKEN"):
    sys.exit("API_TOKEN is not set")

request = urllib.request.Request(sys.argv[1], headers={"Authorization": "Bearer " + os.environ["API_TOKEN"]})
try:
    with urllib.request.build_opener(NoRedirects).open(request, timeout=30) as answer:
        shutil.copyfileobj(answer, sys.stdout.buffer)
except OSError as error:
    sys.exit(f"cannot get {sys.argv[1]}: {error}")
