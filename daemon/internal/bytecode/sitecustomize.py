"""Has Python look for a module's bytecode in this folder, before it looks beside the source.

The files hold their source's hash (PEP 552), so Python itself passes over an outdated one.
"""

import os
import sys

here = os.path.dirname(__file__)
sys.path[:] = [entry for entry in sys.path if entry != here]
sys.path_importer_cache.pop(here, None)

machinery = sys.modules["_frozen_importlib_external"]
beside_source = machinery.cache_from_source


# This has returned before anything can fail, so it never shows in a traceback.
def cache_from_source(*args: object, **kwargs: object) -> str:
    usual: str = beside_source(*args, **kwargs)
    return here + usual if usual.startswith("/") and os.access(here + usual, os.R_OK) else usual


vars(machinery)["cache_from_source"] = cache_from_source

# There may be another one further down the path.
ours = sys.modules.pop("sitecustomize")
try:
    import sitecustomize  # noqa: F401
except ImportError as error:
    if error.name != "sitecustomize":
        raise
    sys.modules["sitecustomize"] = ours
