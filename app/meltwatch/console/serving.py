"""Putting the console together, and serving it."""

import mimetypes
import socket
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import cv2
import uvicorn
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, Response
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException
from threadpoolctl import threadpool_limits

from meltwatch.console.guard import Guard
from meltwatch.console.pages import jobs, labels, live, login, models, review, setup
from meltwatch.console.site import Site
from meltwatch.console.visit import Visitor
from meltwatch.report.wording import sentence
from meltwatch_models.errors import InputError, MeltwatchError
from meltwatch_stream.ports import listen
from meltwatch_stream.settings import Settings
from meltwatch_stream.settings.schema import CONSOLE_PORT, ConsoleSettings


def serve_console(
    settings: Settings, announce: Callable[[str], object] = print, notice: Path | None = None
) -> None:
    """Serve the console of `settings.folder` until Ctrl-C. `announce` is given its address."""
    console = settings.console
    cv2.setNumThreads(1)  # the monitor may need the other cores
    with (
        threadpool_limits(1),
        closing(Site(settings, notice)) as site,
        _listen(console) as listener,
    ):
        config = uvicorn.Config(
            _app(site),
            ssl_certfile=console.cert_file,
            ssl_keyfile=console.key_file,
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=False,
            limit_concurrency=500,
            timeout_graceful_shutdown=5,
        )
        try:
            config.load()
        except OSError as error:
            raise InputError(
                f"cannot use console.cert_file ({console.cert_file}) and its key: {error}"
            ) from error
        host = socket.gethostname() if console.host in ("0.0.0.0", "::") else console.host
        host = f"[{host}]" if ":" in host else host
        announce(f"{'https' if console.cert_file else 'http'}://{host}:{listener.getsockname()[1]}")
        uvicorn.Server(config).run([listener])


def _listen(console: ConsoleSettings) -> socket.socket:
    family = socket.AF_INET6 if ":" in console.host else socket.AF_INET
    try:
        listener = listen(
            lambda port: socket.create_server((console.host, port), family=family),
            console.port,
            CONSOLE_PORT,
        )
    except (OSError, UnicodeError) as error:
        raise InputError(
            f"cannot serve the console on {console.host} ({error}); change --host or --port"
        ) from error
    # Connections inherit this; without it each answer would wait 40 ms for its second half.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _app(site: Site) -> Guard:
    # Windows may have other types on record, and browsers then refuse the files.
    mimetypes.add_type("text/javascript", ".js")
    mimetypes.add_type("text/css", ".css")
    app = FastAPI(openapi_url=None)
    app.state.site = site
    for page in (live, setup, review, labels, models, jobs, login):
        app.include_router(page.router)
    app.mount("/static/shared", StaticFiles(packages=[("meltwatch.report", "static")]))
    app.mount("/static", StaticFiles(packages=[("meltwatch.console", "static")]))
    for kind in (MeltwatchError, RequestValidationError, HTTPException):
        app.add_exception_handler(kind, _explain)
    return Guard(app, site.access)


def _explain(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        status, text = 400, f"{first['loc'][-1]}: {first['msg'].replace('Input s', 's')}"
    elif isinstance(error, HTTPException):
        status, text = error.status_code, error.detail
    else:
        status, text = 400 if isinstance(error, InputError) else 409, str(error)
    if request.url.path.startswith("/api/") or request.state.who is None:
        return JSONResponse({"error": sentence(text)}, status)
    return Visitor(request).page("error.html", status, message=sentence(text))
