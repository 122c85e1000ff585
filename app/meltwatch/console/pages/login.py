"""Signing in: with the password where one is set, and else only to give a name for the log."""

from typing import Annotated

from fastapi import APIRouter, Body, Request, Response
from fastapi.responses import HTMLResponse

from meltwatch.console.guard import cookie_name
from meltwatch.console.visit import Done, Visit, done

router = APIRouter()
_COOKIE_S = 365 * 86400  # the session behind it ends far sooner


@router.get("/login")
def login(visit: Visit, request: Request) -> HTMLResponse:
    return visit.page("login.html", ended=cookie_name(request) in request.cookies and not visit.who)


@router.post("/api/login")
def sign_in(
    visit: Visit,
    request: Request,
    response: Response,
    name: Annotated[str, Body(max_length=64)],
    password: Annotated[str, Body(max_length=1000)] = "",
) -> Done:
    token = visit.site.access.sign_in(name, password, request.client.host if request.client else "")
    visit.site.access.sign_out(request.cookies.get(cookie_name(request), ""))
    secure = request.headers["origin"].startswith("https:")
    response.set_cookie(cookie_name(request), token, _COOKIE_S, secure=secure, httponly=True)
    return done("signed in")


@router.post("/api/logout")
def sign_out(visit: Visit, request: Request, response: Response) -> Done:
    visit.site.access.sign_out(request.cookies.get(cookie_name(request), ""))
    response.delete_cookie(cookie_name(request))
    return done("signed out")


@router.get("/health")
async def health() -> dict[str, bool]:
    """That the console answers. It needs no login, so it tells nothing about the cell."""
    return {"ok": True}
