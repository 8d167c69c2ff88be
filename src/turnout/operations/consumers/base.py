"""What a consumer's process needs of it."""

from abc import ABC, abstractmethod

from turnout.core.stream.events import StreamEvent


class Consumer(ABC):
    """If a method raises, the process ends, and the next begins at the last `flush`."""

    seconds_between_flushes = 0.25

    @property
    def problem(self) -> str | None:
        """What is wrong with it, although it goes on."""
        return None

    @abstractmethod
    def deliver(self, event: StreamEvent) -> float | None:
        """Returns after how many seconds it wants the same event again, or None if it is done with it."""

    def tick(self) -> None:  # noqa: B027
        """Called several times a second, with or without events."""

    def flush(self) -> None:  # noqa: B027
        """Returns once what it has been given would outlast a crash."""

    def close(self) -> None:  # noqa: B027
        """Called after the last `flush`."""
