"""`meltwatch score`."""

from pathlib import Path
from typing import Annotated

import typer

from meltwatch.options import ConfigFlag
from meltwatch.terminal import JsonFlag, out, print_json, progress


def score(
    model: Annotated[Path, typer.Argument(metavar="MODEL.onnx")],
    source: Annotated[
        Path,
        typer.Argument(
            metavar="INPUT", help="A folder of frames, an image, a video or a recording."
        ),
    ],
    out_file: Annotated[Path, typer.Option("--out", metavar="SCORES.csv", help="Where to write.")],
    config: ConfigFlag = None,
    as_json: JsonFlag = False,
) -> None:
    """Score and measure stored frames into a CSV file."""
    from meltwatch_models.errors import InputError
    from meltwatch_models.frames import list_images
    from meltwatch_models.model import Model
    from meltwatch_stream.scoring import score_frames, write_scores
    from meltwatch_stream.settings import load_settings
    from meltwatch_stream.settings.schema import DEFAULT_RECIPE

    if out_file.resolve() in (model.resolve(), source.resolve()):
        raise InputError(f"--out {out_file} would overwrite an input; name another file")
    if source.resolve() in out_file.resolve().parents and any(
        each.suffix.lower() == out_file.suffix.lower() for each in list_images(source)
    ):
        raise InputError(
            f"--out {out_file} would lie among CSV frames and be taken for one; name another folder"
        )
    settings = load_settings(config)
    pool = settings.all_recipes().get(settings.recipe or DEFAULT_RECIPE, settings).pool
    loaded = Model.load(model)
    with progress() as report:
        counts = write_scores(score_frames(loaded, source, report, pool), out_file)
    if as_json:
        print_json({"model": loaded.id, "out": out_file, "frames": counts.total(), **counts})
        return
    out.print(f"{counts.total()} frames, {counts['defect']} flagged: {out_file}")
    if counts["unknown"]:
        out.print(
            f"{counts['unknown']} have no score: their values lie far outside the trained range"
        )
