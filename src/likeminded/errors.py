"""The one error family. Each message says what is wrong, where, and the fix."""


class LikeMindedError(Exception):
    """Anything that the caller can put right."""


class DataError(LikeMindedError):
    """Tables that cannot be used as they are. `problems` holds one message for each fault found."""

    def __init__(self, *problems: str) -> None:
        super().__init__(*problems)
        self.problems = problems

    def __str__(self) -> str:
        return "\n".join(self.problems)


class ModelFileError(LikeMindedError):
    """A model file that is missing, damaged, or from a newer release."""


class OutputError(LikeMindedError):
    """A result that could not be written. Whatever was at its path before is intact."""


class UsageError(LikeMindedError, ValueError):
    """A setting or an argument that makes no sense, whatever the data."""


def require(condition: object, part: str) -> None:
    """Guard what kernels rely on. Fitting always meets it, so a failure means an altered model file."""
    if not condition:
        raise ModelFileError(f"its {part} do not fit together")
