"""`meltwatch train`."""

from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from meltwatch import terminal
from meltwatch.commands.evaluate import GoodFlag, print_figures
from meltwatch.terminal import JsonFlag, print_json, print_warnings, progress
from meltwatch_models.errors import InputError
from meltwatch_training.settings import TrainSettings
from meltwatch_training.settings_file import load_train_settings

if TYPE_CHECKING:
    from meltwatch_training.arrays import Progress
    from meltwatch_training.data.dataset import Dataset
    from meltwatch_training.training import Training


def setting_flag(name: str, metavar: str, panel: str | None = None) -> Any:
    """The flag for one setting, with the setting's own help and default."""
    field = TrainSettings.model_fields[name]
    default = "" if field.default is None else f" Default: {field.default}."
    return typer.Option(
        help=f"{field.description}{default}", metavar=metavar, rich_help_panel=panel
    )


_AIM, _AUTO, _RECIPE = "Threshold", "Limits of --model auto", "Recipe"


def train(
    context: typer.Context,
    data: Annotated[
        list[Path],
        typer.Argument(help="Class folders, folders with labels.csv, or good recordings."),
    ],
    out: Annotated[Path, typer.Option(metavar="MODEL.onnx", help="The model file to write.")],
    good: GoodFlag = None,
    settings_file: Annotated[
        Path | None,
        typer.Option("--settings", metavar="FILE.toml", help="As a study writes it. Flags win."),
    ] = None,
    model: Annotated[str | None, setting_flag("model", "NAME")] = None,
    balance: Annotated[str | None, setting_flag("balance", "NAME")] = None,
    augment: Annotated[str | None, setting_flag("augment", "NAME,NAME")] = None,
    seed: Annotated[int | None, setting_flag("seed", "N")] = None,
    false_alarm_rate: Annotated[
        float | None, setting_flag("false_alarm_rate", "SHARE", _AIM)
    ] = None,
    min_recall: Annotated[float | None, setting_flag("min_recall", "SHARE", _AIM)] = None,
    fps: Annotated[float | None, setting_flag("fps", "N", _AIM)] = None,
    budget_us: Annotated[float | None, setting_flag("budget_us", "MICROSECONDS", _AUTO)] = None,
    time_budget_s: Annotated[float | None, setting_flag("time_budget_s", "SECONDS", _AUTO)] = None,
    side: Annotated[int | None, setting_flag("side", "PIXELS", _RECIPE)] = None,
    rotation_deg: Annotated[float | None, setting_flag("rotation_deg", "DEGREES", _RECIPE)] = None,
    folds: Annotated[int | None, setting_flag("folds", "N", _RECIPE)] = None,
    steps: Annotated[int | None, setting_flag("steps", "N", _RECIPE)] = None,
    novelty_weight: Annotated[float | None, setting_flag("novelty_weight", "N", _RECIPE)] = None,
    embedding: Annotated[str | None, setting_flag("embedding", "NAME", _RECIPE)] = None,
    weights: Annotated[Path | None, setting_flag("weights", "DIR", _RECIPE)] = None,
    device: Annotated[str | None, setting_flag("device", "auto|cpu|cuda", _RECIPE)] = None,
    as_json: JsonFlag = False,
) -> None:
    """Train a model on labelled frames, and write it with its card."""
    flags = {name: context.params[name] for name in TrainSettings.model_fields}
    settings = load_train_settings(settings_file, **flags)

    import meltwatch_training

    write_trained(
        lambda dataset, report: meltwatch_training.train(dataset, settings, report),
        data, good, out, as_json,
    )  # fmt: skip


def write_trained(
    make: "Callable[[Dataset, Progress], Training]",
    data: list[Path],
    good: str | None,
    out: Path,
    as_json: bool,
) -> None:
    """Make a model from the data, write it with its card, and say how well it does."""
    import meltwatch_training
    from meltwatch_models.output import whole_file

    if out.suffix.lower() != ".onnx":
        raise InputError(f"--out is {out}; name a file that ends in .onnx")
    card = out.with_suffix(".html")
    dataset = meltwatch_training.load_dataset(*data, good=good)
    with progress() as report, whole_file(out) as model_draft, whole_file(card) as card_draft:
        training = make(dataset, report)
        model_draft.write_bytes(training.model.content)
        report("Drawing the model card", 0, 0)
        training.save_card(card_draft)
        training.list_frames(out)
    if as_json:
        print_json(_summary(training) | {"file": out, "card": card})
    else:
        _print(training)
        terminal.out.print(f"Wrote {out} and its card, {card}.")


def _summary(training: "Training") -> dict[str, Any]:
    info = training.model.info
    return {
        "model": training.model.id,
        **info.model_dump(include={"classes", "score_kind", "threshold", "false_alarm_rate"}),
        "false_flags_per_hour": training.false_flags_per_hour if info.capture.fps else None,
        "latency_us": training.latency_us,
        **training.card.model_dump(mode="json", exclude={"data": {"digests"}}),
        "warnings": training.warnings,
        "trials": [asdict(trial) for trial in training.trials],
    }


def _print(training: "Training") -> None:
    info, show = training.model.info, terminal.out.print
    show(
        f"Model {training.model.id}: {training.result.recipe}; "
        f"{training.latency_us:,.0f} µs a frame."
    )
    frames = "these frames" if training.result.recipe.model == "imported" else "held-out groups"
    show(f"On {frames}, at threshold {info.threshold:.3g} (95% intervals):")
    print_figures(training.card.validation)
    show(
        f"Expect {100 * info.false_alarm_rate:.2g}% of new good frames to be flagged: "
        f"{training.false_flags_per_hour:,.0f} an hour at {training.frames_per_hour / 3600:g} "
        f"frames/s{'' if info.capture.fps else ' (set your rate with --fps)'}."
    )
    if training.balance_verdict:
        show(training.balance_verdict)
    print_warnings(training.warnings)
