"""Prometheus metrics at /metrics and a health check at /health."""

import contextlib
import logging
import socket
import threading
from collections.abc import Callable, Iterator
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from stream_clf.errors import UsageError

from .status import Status

log = logging.getLogger(__name__)

_COUNTERS = {
    "events": "Events predicted.",
    "labelled": "Events scored against a label.",
    "rejected": "Records that gave no event.",
    "tombstones": "Records with a null value, which are skipped.",
    "lost": "Deleted offsets that --skip-lost passed over.",
    "commits": "Checkpoints committed.",
}


class _Figures:
    """The library escapes label values, so a model's or a topic's name stays text."""

    def __init__(self, status: Status) -> None:
        self._status = status

    def collect(self) -> Iterator[Metric]:
        status = self._status
        for name, meaning in _COUNTERS.items():
            yield CounterMetricFamily(f"stream_clf_{name}", meaning, getattr(status, name))
        yield GaugeMetricFamily("stream_clf_healthy", "1 while at work.", not status.problem())
        yield GaugeMetricFamily("stream_clf_waiting", "Events with no label yet.", status.waiting)
        yield GaugeMetricFamily("stream_clf_merge_round", "The round adopted.", status.merge_round)
        lag = GaugeMetricFamily("stream_clf_lag", "Offsets unread.", labels=["topic", "partition"])
        for (topic, number), offsets in status.lags.items():
            lag.add_metric([topic, str(number)], offsets)
        yield lag
        window = GaugeMetricFamily(
            "stream_clf_window", "Metrics of the last closed window.", labels=["model", "metric"]
        )
        for model, figures in status.windows.items():
            for metric, value in figures.items():
                window.add_metric([model.encode(errors="replace").decode(), metric], value)
        yield window


@contextlib.contextmanager
def serving(host: str, port: int, status: Callable[[], Status]) -> Iterator[None]:
    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            code, kind, body = _answer(self.path.partition("?")[0], status())
            self.send_response(code)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: object) -> None:
            pass

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET

        def handle_error(self, *_: object) -> None:
            log.debug("a monitoring request failed", exc_info=True)

    try:
        server = Server((host, port), Handler)
    except OSError as error:
        raise UsageError(f"--monitor cannot listen on {host}:{port}: {error.strerror}") from error
    with server:
        threading.Thread(target=server.serve_forever, args=(0.2,), daemon=True).start()
        log.info(f"serving /metrics and /health on {host}:{server.server_port}")
        try:
            yield
        finally:
            server.shutdown()


def _answer(path: str, status: Status) -> tuple[int, str, bytes]:
    if path == "/metrics":
        return HTTPStatus.OK, CONTENT_TYPE_PLAIN_0_0_4, generate_latest(_Figures(status))
    code, text = HTTPStatus.NOT_FOUND, "there are /metrics and /health"
    if path == "/health":
        problem = status.problem()
        code, text = HTTPStatus.SERVICE_UNAVAILABLE if problem else HTTPStatus.OK, problem or "ok"
    return code, "text/plain; charset=utf-8", f"{text}\n".encode(errors="replace")
