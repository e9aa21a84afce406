import os
from pathlib import Path


class Paths:
    def sandbox_user_data_dir(self, thread_id: str, *, user_id: str) -> Path:
        return Path(os.environ["DEER_FLOW_HOME"], "users", user_id, "threads", thread_id, "user-data")


def get_paths() -> Paths:
    return Paths()
