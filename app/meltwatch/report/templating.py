"""The Jinja environment of the report and the console. Everything written into it stays text."""

from functools import cache

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from meltwatch.report import wording


@cache
def environment(*packages: str) -> Environment:
    """With the templates of `packages`, and the report's."""
    loaders = [PackageLoader(name) for name in (*packages, "meltwatch.report")]
    loaders.append(PackageLoader("meltwatch.report", "static"))
    jinja = Environment(
        loader=ChoiceLoader(loaders),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    for name in ("moment", "clock", "duration", "counted", "percent", "sentence", "place"):
        jinja.filters[name] = getattr(wording, name)
    for name in ("unmonitored", "reason", "css_text"):
        jinja.filters[name] = getattr(wording, name)
    jinja.filters["number"] = "{:,}".format
    return jinja
