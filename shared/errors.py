"""The two ways things go wrong: for the whole command, or for one product."""


class HangtagError(Exception):
    """Unusable input or settings. The message is one line that says what to change."""


class Unavailable(HangtagError):
    """Redis or S3 cannot be reached, or refuses for now."""


class ProductError(Exception):
    """One product cannot be processed. `code` is stable; docs/record.md lists them."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code
        self.message = message

    def __reduce__(self) -> tuple[type, tuple[str, str]]:
        return ProductError, (self.code, self.message)

    @classmethod
    def unexpected(cls, error: Exception) -> ProductError:
        return cls("internal_error", f"{type(error).__name__}: {error}"[:300])


class TransientError(ProductError):
    """A failure that another try may mend."""

    def __init__(self, code: str, message: str, wait_seconds: float = 0) -> None:
        super().__init__(code, message)
        self.wait_seconds = wait_seconds


class Postponed(TransientError):
    """The download was not tried, so it costs the product none of its tries."""

    def __init__(self, wait_seconds: float) -> None:
        super().__init__("postponed", "not tried yet", wait_seconds)
