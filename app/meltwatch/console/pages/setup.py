"""Set-up: the recipe, region, scale, bands and threshold."""

from typing import Annotated

from fastapi import APIRouter, Body, Query
from fastapi.responses import HTMLResponse

from meltwatch.console.threshold import threshold_effect
from meltwatch.console.visit import Done, Name, Sure, Visit, done, question
from meltwatch_models.errors import InputError
from meltwatch_stream import measures
from meltwatch_stream.camera.settings import Region
from meltwatch_stream.store import job_totals, recipes
from meltwatch_stream.store.queries import history

router = APIRouter()
Pixels = Annotated[int, Body(ge=0, le=100_000)]
Extent = Annotated[int, Body(ge=8, le=100_000)]
Named = Annotated[Name, Body()]
Edge = Annotated[float, Body()]


@router.get("/setup")
def setup(visit: Visit) -> HTMLResponse:
    with visit.folder.reading() as db:
        recipe, choice = recipes.choice(db)
        values: dict[str, object] = {
            "recipes": list(recipes.choices(db)),
            "jobs": job_totals.list_jobs(db, 30),
        }
        nodes = history.camera_nodes(db)
    # A camera may have been left with an offset of its own, which the picture then starts at.
    origin = choice.region or {"x": nodes.get("OffsetX", 0), "y": nodes.get("OffsetY", 0)}
    model = visit.site.model(choice.model) if choice.model else None
    status = visit.site.cell.status
    signals = (status and status.context and status.context.signals) or {}
    names = [*measures.POOL_MEASURES, *(measures.SIGNAL + name for name in signals)]
    units = "mm" if choice.mm_per_px else "px", bool(choice.temperature)
    values["measures"] = {name: measures.title_of(name) for name in names}
    values["units"] = {name: measures.unit_of(name, *units) for name in names}
    return visit.page(
        "setup.html", 200, recipe=recipe, choice=choice, model=model, origin=origin, **values
    )


@router.get("/api/threshold-effect")
def effect(
    visit: Visit, threshold: Annotated[float, Query(ge=0, le=1)], job: str = ""
) -> HTMLResponse:
    with visit.folder.reading() as db:
        _, choice = recipes.choice(db)
        if choice.model is None:
            raise InputError("this recipe has no model, so it has no threshold")
        model = visit.site.model(choice.model)
        current = model.info.threshold if choice.threshold is None else choice.threshold
        found = threshold_effect(db, model.id, job or None, current, threshold)
    return visit.page("effect.html", effect=found)


@router.post("/api/threshold")
def set_threshold(
    visit: Visit,
    recipe: Annotated[Name, Body()],
    threshold: Annotated[float | None, Body()] = None,
    sure: Sure = False,
) -> Done:
    if not sure and (effect := recipes.EXTREME_THRESHOLDS.get(threshold)):
        return question(f"a threshold of {threshold:g} {effect}. Apply it?")
    return done(visit.control.set_threshold(threshold, recipe))


@router.post("/api/scale")
def set_scale(
    visit: Visit, recipe: Annotated[Name, Body()], mm_per_px: Annotated[float | None, Body()] = None
) -> Done:
    return done(visit.control.set_scale(mm_per_px, recipe))


@router.post("/api/mask")
def set_mask(
    visit: Visit, recipe: Named, points: Annotated[list[list[float]] | None, Body()] = None
) -> Done:
    visit.control.set_mask(points, recipe)
    return done("the mask is set" if points else "the mask is unset")


@router.post("/api/band")
def set_band(visit: Visit, recipe: Named, name: Named, low: Edge, high: Edge) -> Done:
    return done(visit.control.set_band(name, low, high, recipe))


@router.post("/api/learn-bands")
def learn_bands(visit: Visit, job: Named, recipe: Annotated[Name | None, Body()] = None) -> Done:
    return done(visit.control.learn_bands(job, (), recipe))


@router.post("/api/clear-band")
def clear_band(visit: Visit, recipe: Named, name: Named) -> Done:
    return done(visit.control.clear_bands([name], recipe))


@router.post("/api/region")
def set_region(
    visit: Visit,
    recipe: Annotated[Name, Body()],
    x: Pixels,
    y: Pixels,
    width: Extent,
    height: Extent,
    drop_model: Annotated[bool, Body()] = False,
) -> Done:
    region = Region(x=x, y=y, width=width, height=height)
    return done(visit.control.set_region(region, drop_model, recipe))


@router.post("/api/unset-region")
def unset_region(
    visit: Visit, recipe: Annotated[Name, Body()], drop_model: Annotated[bool, Body()] = False
) -> Done:
    return done(visit.control.set_region(None, drop_model, recipe))


@router.post("/api/baseline")
def take_baseline(visit: Visit) -> Done:
    return done(visit.control.take_baseline())


@router.post("/api/recipe")
def select_recipe(visit: Visit, recipe: Annotated[Name, Body(embed=True)]) -> Done:
    return done(visit.control.select_recipe(recipe))
