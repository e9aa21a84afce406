"""Python runs this at start-up, in sandboxes that have grants or .pth files."""
import os
import site
import sys

here = os.path.dirname(__file__)
sys.path[:] = [entry for entry in sys.path if entry != here]

# A folder on PYTHONPATH does not get its .pth files read.
if "/.skilld-python" in sys.path:
    site.addsitedir("/.skilld-python")

# PYTHONSAFEPATH keeps `python -c` and `python -m` from importing out of a folder
# that others write to. A script's own folder, and the skill's, are put back.
if getattr(sys.flags, "safe_path", False):
    if sys.argv[0] not in ("", "-", "-c", "-m") and os.path.isfile(sys.argv[0]):
        sys.path.insert(0, os.path.dirname(os.path.realpath(sys.argv[0])))
    elif (os.getcwd() + "/").startswith(os.environ.get("SKILL_DIR", "-") + "/"):
        sys.path.insert(0, os.getcwd())


class Certifi:
    """Has certifi, which reads no variable, name the sandbox's authorities."""

    bundle = "/.skilld-ca/ca.pem"

    def find_spec(self, name: str, *_: object) -> object:
        if name != "certifi":
            return None
        from importlib.machinery import PathFinder

        spec = PathFinder.find_spec(name)
        if spec and spec.loader:
            load = spec.loader.exec_module

            def exec_module(module: object) -> None:
                load(module)  # type: ignore[arg-type]
                vars(module)["where"] = lambda: self.bundle

            vars(spec.loader)["exec_module"] = exec_module
        return spec


if os.path.exists(Certifi.bundle):
    sys.meta_path.insert(0, Certifi())  # type: ignore[arg-type]

# The image may have one of its own.
ours = sys.modules.pop("sitecustomize")
try:
    import sitecustomize  # noqa: F401
except ImportError:
    sys.modules["sitecustomize"] = ours
