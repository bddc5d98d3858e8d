"""When a failed download is tried again: on the spot by `run`, through Redis by the fleet."""

from dataclasses import dataclass

from hangtag.shared.errors import Postponed, TransientError

GROWTH = 4  # few tries then span both a hiccup and a restart of the shop's server


@dataclass(frozen=True)
class RetryPolicy:
    max_tries: int
    first_seconds: float

    def after(self, error: Exception, earlier_tries: int) -> tuple[int, float] | None:
        """The tries used so far and the seconds until the next, or None if this was the last."""
        if isinstance(error, Postponed):
            return earlier_tries, error.wait_seconds
        if not isinstance(error, TransientError) or earlier_tries + 1 >= self.max_tries:
            return None
        back_off = self.first_seconds * GROWTH**earlier_tries
        return earlier_tries + 1, max(back_off, error.wait_seconds)
