class Sandbox:
    def __init__(self, sandbox_id: str) -> None:
        self.id = sandbox_id
