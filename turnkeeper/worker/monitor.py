"""A standing worker's health, readiness and Prometheus metrics, over HTTP."""

import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import prometheus_client as prometheus

from turnkeeper.core.errors import BadInput
from turnkeeper.core.goal_state import GoalState

_HUNG_SECONDS = 120
_BUCKETS = (0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300, 1000, 3600)


@dataclass(frozen=True)
class Facts:
    """One Goal's share of the gauges. A stopped Goal holds its Turns on purpose, so they are left out."""

    results_stored_at: list[float]
    delayed: int
    gates: int

    @classmethod
    def of(cls, state: GoalState) -> Facts:
        turns = [] if state.goal.stop_reason else state.unfinished()
        stored_at = [turn.metered_at.timestamp() for turn in turns if turn.owes_steps]
        return cls(stored_at, sum(bool(turn.delay) for turn in turns), len(state.open_gates()))


class Monitor:
    """Holds what the endpoints report. `sdk_metrics` is where Temporal's SDK serves its own, which `/metrics` adds."""

    def __init__(self, sdk_metrics: str | None = None) -> None:
        self.sdk_metrics = sdk_metrics
        self.facts: dict[str, Facts] = {}
        # Why this worker cannot take work, if it cannot.
        self.unready: str | None = "starting"
        self.checked_at = time.monotonic()
        self._registry = registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=registry)
        self._steps = prometheus.Histogram(
            "turnkeeper_step_seconds", "Attempts at steps", ["step", "result"], buckets=_BUCKETS, registry=registry
        )
        self._busy = prometheus.Gauge("turnkeeper_running_steps", "Steps running here", ["step"], registry=registry)
        gauges: dict[tuple[str, str], Callable[[list[Facts]], float]] = {
            ("oldest_unsettled_turn_seconds", "Age of the oldest result that still owes a step"): _oldest,
            ("unsettled_turns", "Turns with a result that owe a step"): lambda facts: sum(
                len(each.results_stored_at) for each in facts
            ),
            ("delayed_turns", "Turns whose step is being retried"): lambda facts: sum(each.delayed for each in facts),
            ("open_gates", "Questions that wait for an owner"): lambda facts: sum(each.gates for each in facts),
            ("ready", "1 while this worker reaches Temporal and the ledger"): lambda _: self.unready is None,
        }
        for (name, meaning), measure in gauges.items():
            gauge = prometheus.Gauge(f"turnkeeper_{name}", meaning, registry=registry)
            gauge.set_function(lambda measure=measure: measure(list(self.facts.values())))  # type: ignore[misc]

    @contextmanager
    def measuring(self, step: str) -> Iterator[None]:
        """Count the block as a running step, and record how long it took."""
        began, result = time.monotonic(), "error"
        try:
            with self._busy.labels(step).track_inprogress():
                yield
            result = "ok"
        finally:
            self._steps.labels(step, result).observe(time.monotonic() - began)

    def _read_sdk_metrics(self) -> bytes:
        if self.sdk_metrics:
            with suppress(OSError), closing(HTTPConnection(self.sdk_metrics, timeout=5)) as connection:
                connection.request("GET", "/metrics")
                return connection.getresponse().read()
        return b""

    def _answer(self, path: str) -> tuple[int, bytes]:
        match path.partition("?")[0]:
            case "/metrics":
                return 200, prometheus.generate_latest(self._registry) + self._read_sdk_metrics()
            case "/healthz":  # A server that is down is no reason to kill a worker, and its agents with it.
                return (200, b"ok\n") if time.monotonic() - self.checked_at < _HUNG_SECONDS else (503, b"hung\n")
            case "/readyz":
                return (503, f"{self.unready}\n".encode()) if self.unready else (200, b"ok\n")
        return 404, b"Try /healthz, /readyz or /metrics.\n"

    @contextmanager
    def listening(self, address: str) -> Iterator[None]:
        """Serve the endpoints at `[HOST:]PORT` during the block."""
        host, _, port = address.rpartition(":")
        answer = self._answer

        class Handler(BaseHTTPRequestHandler):
            timeout = 10

            def do_GET(self) -> None:
                status, body = answer(self.path)
                self.send_response(status)
                self.send_header("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, format: str, *args: object) -> None:
                pass

        class Server(ThreadingHTTPServer):
            address_family = socket.AF_INET6 if ":" in host else socket.AF_INET

        try:
            server = Server((host.strip("[]") or "127.0.0.1", int(port)), Handler)
        except (ValueError, OverflowError, OSError) as error:
            raise BadInput(f"--listen takes a free [HOST:]PORT, and {address!r} is not one: {error}") from None
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()
            server.server_close()


def _oldest(facts: list[Facts]) -> float:
    now = time.time()
    return now - min([now, *(at for each in facts for at in each.results_stored_at)])
