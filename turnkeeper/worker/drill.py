"""`TURNKEEPER_CRASH_AT`: a real SIGKILL at a chosen point. No step knows of it."""

import os
import signal

from temporalio import activity
from temporalio.worker import ActivityInboundInterceptor, ExecuteActivityInput, Interceptor


class CrashDrill(Interceptor):
    def __init__(self, point: str) -> None:
        self._point = point

    def intercept_activity(self, next: ActivityInboundInterceptor) -> ActivityInboundInterceptor:
        point = self._point

        def crash_if(when: str) -> None:
            if point == f"{when}:{activity.info().activity_type}":
                os.kill(os.getpid(), signal.SIGKILL)

        class Inbound(ActivityInboundInterceptor):
            async def execute_activity(self, input: ExecuteActivityInput) -> object:
                crash_if("before")
                answer = await super().execute_activity(input)
                crash_if("after")
                return answer

        return Inbound(next)
