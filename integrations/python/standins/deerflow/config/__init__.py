import json
import os
from pathlib import Path
from types import SimpleNamespace


def get_app_config() -> SimpleNamespace:
    """The tests write their config.yaml as JSON."""
    sandbox = json.loads(Path(os.environ["DEER_FLOW_CONFIG_PATH"]).read_text())["sandbox"]
    return SimpleNamespace(sandbox=SimpleNamespace(**{"mounts": [], "environment": {}} | sandbox))
