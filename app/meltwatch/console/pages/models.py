"""Models: retrain, compare, promote and roll back."""

from typing import Annotated

from fastapi import APIRouter, Body
from fastapi.responses import HTMLResponse

from meltwatch.console.visit import Done, Name, Visit, document, done
from meltwatch_models.errors import InputError
from meltwatch_stream.store import jobs, label_history, models, recipes

router = APIRouter()


@router.get("/models")
def model_list(visit: Visit) -> HTMLResponse:
    with visit.folder.reading() as db:
        recipe, choice = recipes.choice(db)
        job, labelled = jobs.open_job(db), label_history.class_counts(db)
    entries = models.list_models(visit.folder)
    # The model that waits to take over, or else the newest that was measured against this one.
    rivals = [each for each in entries if each.id == choice.upcoming] + [
        each
        for each in entries
        if each.id != choice.model and each.gate and each.gate.active == choice.model
    ]
    return visit.page(
        "models.html",
        entries=entries,
        active=next((each for each in entries if each.id == choice.model), None),
        info=visit.site.model(choice.model).info if choice.model else None,
        challenger=next(iter(rivals), None),
        recipe=recipe,
        choice=choice,
        job=job,
        labelled=labelled,
    )


@router.get("/models/card")
def card(visit: Visit, model: Name) -> HTMLResponse:
    if (path := models.entry(visit.folder, model).card) is None:
        raise InputError(
            f"model {model} came without a card; add it again with its .html beside it"
        )
    return document(path.read_bytes())


@router.post("/api/retrain")
def retrain(visit: Visit, without_original: Annotated[bool, Body(embed=True)] = False) -> Done:
    flags = [f"--by={visit.who}", *(["--without-original"] if without_original else [])]
    return done(visit.site.start_task("Retraining", "retrain", *flags))


@router.post("/api/compare")
def compare(visit: Visit, model: Annotated[Name, Body(embed=True)]) -> Done:
    known = models.entry(visit.folder, model).id
    return done(visit.site.start_task(f"Comparing {known}", "models", "compare", known))


@router.post("/api/stop-task")
def stop_task(visit: Visit) -> Done:
    if visit.site.task:
        visit.site.task.stop()
    return done("stopped")


@router.post("/api/promote")
def promote(
    visit: Visit, model: Annotated[Name, Body()], now: Annotated[bool, Body()] = False
) -> Done:
    return done(visit.control.promote(model, now))


@router.post("/api/roll-back")
def roll_back(visit: Visit) -> Done:
    return done(visit.control.roll_back())


@router.post("/api/shadow")
def shadow(visit: Visit, model: Annotated[Name | None, Body(embed=True)] = None) -> Done:
    return done(visit.control.shadow(model))
