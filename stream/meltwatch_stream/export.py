"""A job for other tools: one row for each judged frame, and the frames that were kept."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
from msgspec import inspect
from pyarrow import compute, csv, json, parquet

from meltwatch_models.errors import InputError
from meltwatch_models.frames import Frame
from meltwatch_models.output import whole_file
from meltwatch_stream.files.spreadsheet import as_text
from meltwatch_stream.messages import FrameMessage
from meltwatch_stream.store import frames, job_totals
from meltwatch_stream.store.folder import DataFolder, Db
from meltwatch_stream.store.labelling.labels import GOOD
from meltwatch_stream.store.queries import job_rows

CHUNK_BYTES = 16 * 2**20
"""This much of the log is in memory at a time."""

_PLAIN = {
    inspect.BoolType: pa.bool_(),
    inspect.IntType: pa.int64(),
    inspect.FloatType: pa.float64(),
    inspect.StrType: pa.string(),
}
_PREFIXES = {"context.signals.": "signal_", "context.": "", "pool.": "pool_"}
_LABELS = pa.schema(
    {"label": pa.string(), "label_origin": pa.string(), "label_somewhere": pa.bool_()}
)


class KeptFrame(NamedTuple):
    """`run` and `seq` name its row in the job's table."""

    run: str
    seq: int
    t_us: int
    label: str | None
    pixels: Frame
    cropped: bool
    """To save space, only the pool is exact, and the rest is means of 8×8 pixels."""


def job_table(data_dir: Path | str, job: str) -> pa.Table:
    """A job's rows as one Arrow table in memory."""
    with _rows(DataFolder(data_dir), job) as (schema, tables, _):
        return pa.concat_tables([schema.empty_table(), *tables])


def job_frames(data_dir: Path | str, job: str) -> Iterator[KeptFrame]:
    """A job's kept frames in order, read one at a time."""
    with DataFolder(data_dir).reading() as db:
        job_totals.job(db, job)
        for row in job_rows.kept(db, job):
            run, seq = row["run"], row["seq"]
            pixels = frames.read(db, run, seq)
            yield KeptFrame(run, seq, row["t_us"], row["label"], pixels, bool(row["cropped"]))


def export_job(
    data_dir: Path | str,
    job: str,
    out: Path | str,
    progress: Callable[[str, int, int], None] = lambda *_: None,
) -> int:
    """Write a job's rows as Parquet or CSV, by the ending of `out`; return how many they are."""
    if (suffix := Path(out).suffix.lower()) not in (".parquet", ".csv"):
        raise InputError(f"--out is {out}; name a file that ends in .parquet or .csv")
    done = 0
    with (
        _rows(DataFolder(data_dir), job) as (schema, tables, total),
        whole_file(Path(out)) as draft,
        draft.open("wb") as file,
        csv.CSVWriter(file, schema) if suffix == ".csv" else _parquet(file, schema) as writer,
    ):
        for table in tables:
            writer.write_table(_without_formulas(table) if suffix == ".csv" else table)
            done += len(table)
            progress("Writing rows", done, total)
    return done


def _parquet(file: Any, schema: pa.Schema) -> parquet.ParquetWriter:
    texts = [field.name for field in schema if field.type == pa.string()]
    return parquet.ParquetWriter(file, schema, use_dictionary=texts, compression="zstd")


@contextmanager
def _rows(folder: DataFolder, job: str) -> Iterator[tuple[pa.Schema, Iterator[pa.Table], int]]:
    """The columns, the rows in parts, and their number, all as of one moment."""
    with folder.reading() as db:
        totals = job_totals.job(db, job)
        if totals.archive:
            raise InputError(
                f"the verdicts of {job} were moved to {totals.archive}; give that as --data-dir"
            )
        logged = pa.schema(_arrow_type(inspect.type_info(FrameMessage), _signal_names(db, job)))
        options = json.ParseOptions(explicit_schema=logged, unexpected_field_behavior="ignore")
        tables = (
            _labelled(db, run, _flat(json.read_json(pa.BufferReader(lines), None, options)))
            for run, lines in _chunks(db, job)
        )
        schema = pa.schema([*_flat(logged.empty_table()).schema, *_LABELS])
        yield schema, tables, totals.ok + totals.defect + totals.idle + totals.unknown


def _chunks(db: Db, job: str) -> Iterator[tuple[str, bytes]]:
    parts: list[bytes] = []
    size, of_run = 0, ""
    for run, lines in job_rows.logged_lines(db, job):
        if parts and (run != of_run or size > CHUNK_BYTES):
            yield of_run, b"\n".join(parts)
            parts, size = [], 0
        parts.append(lines)
        size, of_run = size + len(lines), run
    if parts:
        yield of_run, b"\n".join(parts)


class _Signals(msgspec.Struct, gc=False):
    signals: dict[str, msgspec.Raw] = {}


class _WithSignals(msgspec.Struct, gc=False):
    context: _Signals | None = None


def _signal_names(db: Db, job: str) -> list[str]:
    """A file's columns come before its rows, and a signal may begin at any frame."""
    decode, names = msgspec.json.Decoder(_WithSignals).decode_lines, set[str]()
    for _, lines in job_rows.logged_lines(db, job):
        if b'"signals":' in lines:
            names.update(*(each.context.signals for each in decode(lines) if each.context))
    return sorted(names)


def _arrow_type(kind: inspect.Type, signals: list[str]) -> pa.DataType:
    """Made from the message's class, so that a new field is a new column."""
    match kind:
        case inspect.Metadata():
            return _arrow_type(kind.type, signals)
        case inspect.UnionType():
            return _arrow_type(kind.types[0], signals)
        case inspect.StructType():
            return pa.struct([(f.encode_name, _arrow_type(f.type, signals)) for f in kind.fields])
        case inspect.DictType():
            return pa.struct([(name, pa.float64()) for name in signals])
        case inspect.LiteralType():
            return pa.scalar(kind.values[0]).type
    return _PLAIN[type(kind)]


def _flat(logged: pa.Table) -> pa.Table:
    table = logged.drop_columns("v").flatten().flatten()
    names = []
    for name in table.column_names:
        start = next((each for each in _PREFIXES if name.startswith(each)), "")
        names.append(_PREFIXES.get(start, "") + name.removeprefix(start))
    time = table["t_us"].cast(pa.timestamp("us", "UTC"))
    return table.rename_columns(names).add_column(2, "time", time)


def _labelled(db: Db, run: str, table: pa.Table) -> pa.Table:
    """By the rules of `labels.refresh`, which labels only the frames that are kept."""
    seqs = table["seq"].to_numpy()
    labels = job_rows.labels_over(db, run, int(seqs[0]), int(seqs[-1]))
    chosen, pinpointed = np.full(len(seqs), -1), np.zeros(len(seqs), bool)
    for number, each in enumerate(labels):
        span = slice(*np.searchsorted(seqs, (each["first_seq"], each["last_seq"] + 1)))
        if each["somewhere"]:
            chosen[span] = np.where(pinpointed[span], chosen[span], number)
        else:
            chosen[span], pinpointed[span] = number, each["label"] != GOOD
    idle = compute.equal(table["verdict"], "idle").to_numpy()
    rows = pa.array(chosen, mask=(chosen < 0) | idle)
    known = [(each["label"], each["origin"], bool(each["somewhere"])) for each in labels]
    for place, field in enumerate(_LABELS):
        values = pa.array([each[place] for each in known], field.type)
        table = table.append_column(field, values.take(rows))
    return table


def _without_formulas(table: pa.Table) -> pa.Table:
    for place, field in enumerate(table.schema):
        if field.type == pa.string():
            coded = table[place].combine_chunks().dictionary_encode()
            guarded = pa.array(map(as_text, coded.dictionary.to_pylist()), pa.string())
            table = table.set_column(place, field, guarded.take(coded.indices))
    return table
