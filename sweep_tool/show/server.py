"""`sweep report --serve`: the page and its data on loopback, for whoever has the secret. Login nodes are shared."""

import hmac
import logging
import re
import secrets
import threading
import time
from collections.abc import Callable, Iterable
from typing import Any
from urllib.parse import parse_qsl
from wsgiref.types import StartResponse, WSGIEnvironment

import waitress

from sweep_tool.errors import SweepError
from sweep_tool.show.content.recipes import answer_to
from sweep_tool.show.page import PageData, data_text, page_text
from sweep_tool.spec.secrets import redact
from sweep_tool.status.opening import Query, open_results

HOST = "127.0.0.1"

_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.I)  # on any port, since ssh may forward another
_FRESH_FOR = 4.0  # seconds, or ten times as long as the last look took
_WAIT = 2.0  # seconds for which a request waits for a look
_QUESTION = ("n_params", "tokens", "flops", "gpu_hours")
_HEADERS = [
    ("Cache-Control", "no-store"),
    ("Referrer-Policy", "no-referrer"),
    ("X-Content-Type-Options", "nosniff"),
    ("X-Frame-Options", "DENY"),
]


class LiveReport:
    """A WSGI application. However many pages are open, they share one look at the store."""

    def __init__(self, query: Query) -> None:
        self.query = query
        self.secret = secrets.token_urlsafe(24)
        self.source = PageData(query.where)
        self.view = open_results(query)
        self.data = self.source.of(self.view)
        self.read_at = time.monotonic()
        self.fresh_until = self.read_at + _FRESH_FOR
        self.fault: str | None = None  # why the last look failed
        self.looking: threading.Thread | None = None
        self.lock = threading.Lock()

    def __call__(self, request: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        status, kind, text = self._answer(request)
        start_response(status, [("Content-Type", f"{kind}; charset=utf-8"), *_HEADERS])
        return [text.encode(errors="replace")]

    def _answer(self, request: WSGIEnvironment) -> tuple[str, str, str]:
        secret, slash, name = request["PATH_INFO"].removeprefix("/").partition("/")
        has_secret = hmac.compare_digest(secret.encode(), self.secret.encode())
        if not (has_secret and _OWN_HOST.fullmatch(request.get("HTTP_HOST", ""))):
            return "403 Forbidden", "text/plain", "Open the address that sweep printed.\n"
        if request["REQUEST_METHOD"] not in ("GET", "HEAD"):
            return "405 Method Not Allowed", "text/plain", "The report can only be read.\n"
        if slash and name == "":
            return "200 OK", "text/html", page_text(self._look(), is_live=True)
        if name == "data":
            return "200 OK", "application/json", data_text(self._look())
        if name == "answer":
            return "200 OK", "application/json", data_text(self._ask(dict(parse_qsl(request["QUERY_STRING"]))))
        return "404 Not Found", "text/plain", "Only the report is here.\n"

    def _ask(self, asked: dict[str, str]) -> dict[str, Any]:
        if not (fit := self.source.fit):
            return {"error": "no law has been fitted yet"}
        try:
            return dict(answer_to(self.view, fit, {name: asked[name] for name in _QUESTION if name in asked}))
        except SweepError as error:
            return {"error": str(error)}

    def _look(self) -> dict[str, Any]:
        """Return the latest data with its age. A slow store holds up no answer, so that the page can say so."""
        with self.lock:
            if time.monotonic() > self.fresh_until and not (self.looking and self.looking.is_alive()):
                self.looking = threading.Thread(target=self._read, daemon=True)
                self.looking.start()
        if self.looking:
            self.looking.join(_WAIT)
        return self.data | {"age": time.monotonic() - self.read_at, "fault": self.fault}

    def _read(self) -> None:
        began = time.monotonic()
        try:
            view = open_results(self.query)
            self.data, self.view, self.read_at, self.fault = self.source.of(view), view, began, None
        except (SweepError, OSError) as error:  # as while the file is being edited
            self.fault = redact(str(error))
        self.fresh_until = began + max(_FRESH_FOR, min(60.0, 10 * (time.monotonic() - began)))


def serve(query: Query, port: int, on_listening: Callable[[int, str], None]) -> None:
    """Serve until Ctrl-C. Port 0 is any free one. `on_listening` gets the port and the page's address."""
    report = LiveReport(query)
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # it warns whenever a request has to wait
    try:
        server = waitress.create_server(report, host=HOST, port=port, threads=4, max_request_body_size=1)
    except OSError as error:
        raise SweepError(f"--port {port}: {error.strerror}; choose another, or leave it out") from None
    port = int(server.effective_port)
    on_listening(port, f"http://{HOST}:{port}/{report.secret}/")
    server.run()
