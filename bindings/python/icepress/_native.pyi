VERSION: str

class Call:
    """One request, in JSON, which starts at once on threads of its own."""

    def __init__(self, request: str) -> None: ...
    def wait(self, seconds: float) -> str | None:
        """The reply, or None if there is none yet. Other Python threads run meanwhile."""

    def cancel(self) -> None:
        """Makes it stop, remove its unfinished files, and reply."""

    def progress(self) -> tuple[int, int]:
        """The bytes that are done, and those in all."""

def main(argv: list[str]) -> int:
    """Runs the `icepress` command on the words after its name, and gives its exit status."""
