"""Prints y or n for each argument: a dotted module, or = and a distribution. It imports none of them."""
import importlib.util
import sys
import types


def has_module(name: str) -> bool:
    parts = name.split(".")
    for end in range(1, len(parts) + 1):
        module = ".".join(parts[:end])
        if module in sys.modules:
            continue
        spec = importlib.util.find_spec(module)
        if spec is None:
            return False
        if spec.submodule_search_locations is None:
            return True
        # find_spec would import a parent that is not loaded, so an empty one stands in.
        sys.modules[module] = types.ModuleType(module)
        sys.modules[module].__path__ = list(spec.submodule_search_locations)
    return True


def has(name: str) -> bool:
    loaded = set(sys.modules)
    try:
        if name.startswith("="):
            from importlib.metadata import distribution

            distribution(name[1:])
            return True
        return has_module(name)
    except (ImportError, ValueError, AttributeError):
        return False
    finally:
        for module in set(sys.modules) - loaded:
            if getattr(sys.modules[module], "__spec__", None) is None:
                del sys.modules[module]


print("\n" + "".join("y" if has(name) else "n" for name in sys.argv[1:]))
