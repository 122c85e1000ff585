"""What every request must pass, so that other pages in the browser can neither act nor read."""

import hashlib
from urllib.parse import quote

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from meltwatch.console.access import Access

MAX_BODY_BYTES = 16_384
_OPEN = ("/static/", "/login", "/api/login", "/health")
_READING = ("GET", "HEAD")
_HEADERS = {
    "content-security-policy": (
        "default-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'self'; "
        "frame-ancestors 'none'"
    ),
    "cross-origin-resource-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cache-control": "no-cache, private",
}


def cookie_name(request: Request) -> str:
    """Browsers share cookies between ports, and each cell's console needs its own."""
    return "meltwatch-" + hashlib.sha256(request.headers["host"].encode()).hexdigest()[:8]


class Guard:
    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app, self._access = app, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        request = Request(scope)
        answer = self._refuse(request) or self._ask_for_login(request) or self._app
        await answer(scope, receive, send_guarded)

    def _refuse(self, request: Request) -> Response | None:
        headers, reading = request.headers, request.method in _READING
        host, origin = headers.get("host", ""), headers.get("origin")
        if not self._access.answers_to(host):
            text = "This console does not answer to that name; add it to console.names."
            return PlainTextResponse(text, 421)
        # A link from elsewhere may open a page, which the linking site cannot read.
        opens_page = reading and headers.get("sec-fetch-dest") == "document"
        own = headers.get("sec-fetch-site", "none") in ("same-origin", "none") or opens_page
        if not own or (origin.partition("://")[2] != host if origin else not reading):
            return PlainTextResponse("Only the console's own pages may use it.", 403)
        length = headers.get("content-length", "0")
        if "transfer-encoding" in headers or not length.isdecimal() or int(length) > MAX_BODY_BYTES:
            return JSONResponse({"error": f"A request may hold {MAX_BODY_BYTES} bytes."}, 413)
        return None

    def _ask_for_login(self, request: Request) -> Response | None:
        who = request.state.who = self._access.who(request.cookies.get(cookie_name(request), ""))
        path = request.scope["path"]
        if who or (who == "" and request.method in _READING) or path.startswith(_OPEN):
            return None
        if path.startswith("/api/"):
            return JSONResponse({"error": "Sign in first."}, 401)
        wanted = f"{path}?{request.url.query}".rstrip("?")
        return RedirectResponse(f"/login?next={quote(wanted, safe='')}", 303)
