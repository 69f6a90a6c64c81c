"""What the app serves beside its pages, and the guard that keeps it to this machine."""

import socket
import threading
import webbrowser
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache
from http.client import HTTPConnection
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

import streamlit as st
from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from app.assets import PLOTLY_JS, WEB

RECORDINGS = TemporaryDirectory(prefix="pietwin-")
"""Rerun recordings, for as long as the app runs."""
_OWN_ORIGIN_ONLY = "default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:; frame-ancestors 'self'"
_VIEWER_FILES = {"re_viewer.js": "text/javascript", "re_viewer_bg.wasm": "application/wasm"}


def _own_origin_only(inner: ASGIApp) -> ASGIApp:
    """Other sites cannot drive the app, and its pages cannot reach other sites."""

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_policy(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message)["Content-Security-Policy"] = _OWN_ORIGIN_ONLY
            await send(message)

        headers = Headers(raw=scope.get("headers", []))
        if "origin" in headers and urlsplit(headers["origin"]).netloc != headers.get("host"):
            await (WebSocketClose() if scope["type"] == "websocket" else Response(status_code=403))(
                scope, receive, send
            )
        else:
            await inner(scope, receive, send_with_policy)

    return guarded


def _uncompressed(inner: ASGIApp) -> ASGIApp:
    """On loopback, compressing tens of megabytes takes far longer than sending them."""

    async def plain(scope: Scope, receive: Receive, send: Send) -> None:
        headers = [header for header in scope.get("headers", []) if header[0] != b"accept-encoding"]
        await inner({**scope, "headers": headers}, receive, send)

    return plain


@cache
def _rerun_port() -> int:
    """Rerun's web viewer is compiled into its wheel, and only its own server gives it out."""
    import rerun

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    rerun.serve_web_viewer(web_port=port, open_browser=False)
    return port


def _viewer_file(request: Request) -> Response:
    name = request.path_params["name"]
    if name not in _VIEWER_FILES:
        raise HTTPException(404)
    connection = HTTPConnection("127.0.0.1", _rerun_port())
    connection.request("GET", f"/{name}")
    # The address holds Rerun's version, so the browser may keep the file.
    headers = {"Cache-Control": "max-age=31536000, immutable"}
    return Response(connection.getresponse().read(), headers=headers, media_type=_VIEWER_FILES[name])


@asynccontextmanager
async def lifespan(_: object) -> AsyncIterator[None]:
    import_module("app.views.pages")  # Now, so that the first page does not wait for the numerical libraries.
    if not st.get_option("server.headless"):
        address = f"http://{st.get_option('server.address')}:{st.get_option('server.port')}"
        threading.Timer(0.5, webbrowser.open, [address]).start()
    with RECORDINGS:
        yield


ROUTES = [
    Route("/assets/plotly.js", lambda _: FileResponse(PLOTLY_JS)),
    Route("/assets/rerun/{version}/{name}", _viewer_file),
    Mount("/assets/recordings", StaticFiles(directory=Path(RECORDINGS.name))),
    Mount("/assets", StaticFiles(directory=WEB)),
]
MIDDLEWARE = [
    Middleware(TrustedHostMiddleware, allowed_hosts=st.get_option("server.allowedHosts")),
    Middleware(_own_origin_only),
    Middleware(_uncompressed),
]
