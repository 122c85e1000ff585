"""Models: retrain, compare, promote and roll back."""

from typing import Annotated

from fastapi import APIRouter, Body
from fastapi.responses import HTMLResponse

from meltwatch.console.visit import Done, Name, Visit, Visitor, document, done
from meltwatch_models.errors import InputError
from meltwatch_stream.store import jobs, label_history, models, recipes, requests

router = APIRouter()


@router.get("/models")
def model_list(visit: Visit) -> HTMLResponse:
    with visit.folder.reading() as db:
        recipe, choice = recipes.choice(db)
        job, labelled = jobs.open_job(db), label_history.class_counts(db)
    entries = models.list_models(visit.folder)
    return visit.page(
        "models.html",
        entries=entries,
        active=next((each for each in entries if each.id == choice.model), None),
        info=visit.site.model(choice.model).info if choice.model else None,
        challengers=_challengers(entries, choice),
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
    flags = [
        f"--recipe={_recipe_seen(visit)}",
        f"--by={visit.who}",
        *(["--without-original"] if without_original else []),
    ]
    return done(visit.site.start_task("Retraining", "retrain", *flags))


@router.post("/api/compare")
def compare(visit: Visit, model: Annotated[Name, Body(embed=True)]) -> Done:
    known, flag = models.entry(visit.folder, model).id, f"--recipe={_recipe_seen(visit)}"
    return done(visit.site.start_task(f"Comparing {known}", "models", "compare", known, flag))


@router.post("/api/stop-task")
def stop_task(visit: Visit, task: Annotated[Name, Body(embed=True)]) -> Done:
    running = visit.site.task
    if not (running and running.is_running and running.id == task):
        raise InputError("that work has ended already, so nothing was stopped", "changed")
    running.stop()
    return done(f"{running.title} is stopped")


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


def _recipe_seen(visit: Visitor) -> str:
    """The selected recipe, unless it or its model is no longer what the page showed."""
    with visit.folder.reading() as db:
        if visit.expect:
            requests.check(db, visit.expect, None)
        return recipes.selected(db)


def _challengers(entries: list[models.Entry], choice: recipes.Choice) -> list[models.Entry]:
    """The model last measured against the active one, and those that wait for a job or a person."""
    measured = {
        each.gate.t_us: each
        for each in entries
        if each.id != choice.model and each.gate and each.gate.active == choice.model
    }
    newest_first = [measured[t_us] for t_us in sorted(measured, reverse=True)]
    shown = newest_first[:1] + [each for each in entries if each.id == choice.upcoming]
    shown += [each for each in newest_first if each.awaits_approval][:1]
    return list({each.id: each for each in shown}.values())
