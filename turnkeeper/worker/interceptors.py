"""Temporal interceptors, which run code around every activity without the activities knowing."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

from temporalio import activity
from temporalio.worker import ActivityInboundInterceptor, ExecuteActivityInput, Interceptor

from turnkeeper.settings import Settings


class ActivityInterceptor(Interceptor):
    """Runs each activity inside a context manager, which is made from the activity's name."""

    def __init__(self, context: Callable[[str], AbstractContextManager[None]]) -> None:
        self._context = context

    def intercept_activity(self, next: ActivityInboundInterceptor) -> ActivityInboundInterceptor:
        context = self._context

        class Inbound(ActivityInboundInterceptor):
            async def execute_activity(self, input: ExecuteActivityInput) -> object:
                with context(activity.info().activity_type):
                    return await super().execute_activity(input)

        return Inbound(next)


def fault_injection(settings: Settings) -> Interceptor:
    """Return the interceptor for `TURNKEEPER_CRASH_AT`. It sends this process a real SIGKILL before or after a step."""

    @contextmanager
    def around(step: str) -> Iterator[None]:
        settings.crash_if_at(f"before:{step}")
        yield
        settings.crash_if_at(f"after:{step}")

    return ActivityInterceptor(around)
