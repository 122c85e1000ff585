"""One request, as the pages see it: who asks, and how to answer."""

from typing import Annotated, Any, TypeAlias

import msgspec
from fastapi import Body, Depends, Request
from fastapi.responses import HTMLResponse
from pydantic import Field

from meltwatch.console.site import Site
from meltwatch.report.templating import environment
from meltwatch.report.wording import sentence
from meltwatch_models.errors import InputError
from meltwatch_stream.control import Control
from meltwatch_stream.messages import Expect
from meltwatch_stream.store.log import Actor

Name: TypeAlias = Annotated[str, Field(min_length=1, max_length=200)]
Seq: TypeAlias = Annotated[int, Field(ge=0, lt=2**53)]
Done: TypeAlias = dict[str, Any]
Sure: TypeAlias = Annotated[bool, Body(embed=True)]
"""For a parameter `sure`, which is true once the person has said yes to a `question`."""

_templates = environment("meltwatch.console")


class _Posted(msgspec.Struct):
    expect: Expect | None = None


class Visitor:
    def __init__(self, request: Request, expect: Expect | None = None) -> None:
        self.expect = expect
        """What the page showed, by the `data-expect` nearest to the button that was pressed."""
        self.site: Site = request.app.state.site
        self.folder = self.site.folder
        self.who: str = request.state.who or ""

    @property
    def control(self) -> Control:
        return Control(self.folder, Actor(self.who, "console"), expect=self.expect)

    def page(self, template: str, status: int = 200, **values: object) -> HTMLResponse:
        html = _templates.get_template(template).render(site=self.site, who=self.who, **values)
        return HTMLResponse(html, status)


async def _visitor(request: Request) -> Visitor:  # async spares it a trip to a worker thread
    try:
        posted = msgspec.convert(await request.json() if await request.body() else {}, _Posted)
    except (ValueError, RecursionError) as error:
        raise InputError(f"the request's body is not the JSON that it takes: {error}") from error
    return Visitor(request, posted.expect)


Visit: TypeAlias = Annotated[Visitor, Depends(_visitor)]


def done(message: object, **more: object) -> Done:
    """The answer to an action."""
    return {"message": sentence(str(message)), **more}


def question(text: str) -> Done:
    """The answer to an action that is only done if it comes again with `sure`."""
    return {"question": sentence(text)}


def document(html: str | bytes) -> HTMLResponse:
    """A report or a model card. It may come from elsewhere, so it can run and fetch nothing."""
    policy = (
        "default-src 'none'; img-src data:; style-src 'unsafe-inline'; frame-ancestors 'none'; "
        "form-action 'none'; sandbox allow-modals"
    )
    return HTMLResponse(html, headers={"content-security-policy": policy})
