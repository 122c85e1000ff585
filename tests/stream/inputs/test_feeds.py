"""What equipment sends, and what becomes of it."""

import json

import pytest

from meltwatch_models.errors import InputError
from meltwatch_stream.clock import now_us
from meltwatch_stream.inputs.context import ContextTrack
from meltwatch_stream.inputs.equipment import Equipment
from meltwatch_stream.settings import Settings, load_settings


class Plant:
    def __init__(self, **mapping):
        self.jobs = []
        self.track = ContextTrack(2, "old", lambda *change: self.jobs.append(change))
        inputs = [{"topic": "t", **mapping}] if mapping else []
        self.equipment = Equipment(Settings(inputs=inputs), self.track)
        self.feed = self.equipment.mapped[0] if mapping else self.equipment.context

    def hear(self, message, retained=False):
        self.feed.hear(
            message if isinstance(message, bytes) else json.dumps(message).encode(), retained
        )
        self.equipment.deliver()
        return self.track.advance(now_us())


@pytest.mark.parametrize(
    ("field", "path", "payload", "value"),
    [
        ("x_mm", {"path": "a.b[1]", "scale": 1000}, b'{"a": {"b": [0, 0.0123]}}', 12.3),
        ("x_mm", {"path": "@", "scale": -1, "offset": 5}, b" +1.5\r\n", 3.5),
        ("power_w", '"laser-power"', b'{"laser-power": "1800"}\0\0', 1800),
        ("layer", {"path": "[0]", "offset": 1}, b"[3.0]", 4),
        ("laser_on", "@", b"ON", True),
        ("laser_on", "@", b"0", False),
        ("laser_on", "state == 'RUN'", b'{"state": "STOP"}', False),
        ("job", "@", b"1.10", "1.10"),
        ("job", "@", b"007  \0\0", "007"),
        ("job", "@", b"Geh\xe4use", "Gehäuse"),
        ("job", "@", b"", None),
        ("job", "order.id", b'{"order": {"id": 4711}}', "4711"),
        ("job", "order.id", b'{"order": {"id": null}}', None),
    ],
)
def test_values_as_equipment_writes_them(field, path, payload, value):
    plant = Plant(**{field: path})
    assert getattr(plant.hear(payload), field) == value
    assert (plant.feed.report().values, plant.feed.rejected) == ({field: value}, 0)


@pytest.mark.parametrize("bad", ["high", [1], {"a": 1}, 1e12, "nan", 10**400], ids=repr)
def test_a_value_that_does_not_fit_costs_only_its_own_field(bad):
    plant = Plant(job="id", x_mm="x")
    context = plant.hear({"id": "new", "x": bad})
    assert (context.job, context.x_mm, plant.equipment.rejected()) == ("new", None, {"inputs": 1})
    assert "but x_mm needs a number" in plant.equipment.trouble()


def test_a_path_that_never_matches_is_reported():
    plant = Plant(job="id", x_mm="tcp.x", signals={"pd": "avg(pd)"})
    assert plant.hear({"tcp": {"X": 1}}).stale
    assert "it has none of id, tcp.x, avg(pd)" in plant.equipment.trouble()

    plant = Plant(job="id", x_mm="tcp.x", y_mm="tcp.Y")
    assert plant.hear({"tcp": {"X": 1, "Y": 2}, "other": None}).job == "old"
    assert plant.hear({"a": "message of another kind"}).y_mm == 2
    assert plant.feed.problem() is None
    assert plant.feed.problem(0) == "no message so far has had id (for job), tcp.x (for x_mm)"


def test_a_context_message_without_a_field_is_rejected_and_refreshes_nothing():
    plant = Plant()
    assert plant.hear({"X": 1, "power": 1800}).stale
    assert plant.equipment.rejected() == {"context": 1}
    assert "write x_mm for 'X'" in plant.equipment.trouble()
    assert plant.hear({"x_mm": 1, "note": "of the sender's own"}).x_mm == 1


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [
        (lambda t_us: t_us - 3600 * 10**6, "3,600 s behind"),
        (lambda t_us: t_us + 900 * 10**6, "900 s ahead"),
        (lambda t_us: t_us // 1000, "in milliseconds"),
        (lambda t_us: t_us / 1e6, "in seconds"),
        (lambda t_us: t_us * 1000, "in nanoseconds"),
    ],
)
def test_a_wrong_clock_gives_way_to_arrival_and_is_named(wrong, cause):
    plant, started_us = Plant(), now_us()
    plant.hear({"job": "A", "t_us": now_us()})
    assert plant.equipment.trouble() is None
    context = plant.hear({"job": "B", "x_mm": 2, "t_us": wrong(now_us())})
    assert (context.job, context.x_mm, context.stale) == ("B", 2, False)
    assert started_us <= plant.jobs[-1][1] <= now_us()
    assert cause in plant.equipment.trouble()


@pytest.mark.parametrize(
    ("unit", "stamp"),
    [("s", 1798884901.25), ("ms", 1798884901250), ("ns", "1798884901250000000"),
     ("us", "2027-01-02T11:15:01.25+01:00")],
)  # fmt: skip
def test_a_timestamp_in_its_own_unit(monkeypatch, unit, stamp):
    monkeypatch.setattr("meltwatch_stream.inputs.feeds.now_us", lambda: 1798884902 * 10**6)
    plant = Plant(job="id", t_us={"path": "ts", "unit": unit})
    plant.hear({"id": "A", "ts": stamp})
    plant.track.advance(1798884902 * 10**6)
    assert plant.jobs == [("A", 1798884901250000)]


def test_no_number_or_text_is_too_odd():
    plant = Plant()
    for t_us in ("-inf", "nan", -1e300, 1798884901250):
        assert not plant.hear({"layer": 1, "t_us": t_us, "repeat": True}).stale
    plant = Plant(job="id", signals={"pd": "avg(pd)"})
    assert plant.hear({"id": "A", "pd": [10**400]}).signals is None
    plant.feed.hear_values({"job": b"Geh\xe4use".decode(errors="surrogateescape")})
    assert plant.hear({}).job == "Geh?use"


def test_old_news_is_not_taken_for_a_wrong_clock():
    plant, old_us = Plant(), now_us() - 60 * 10**6
    for fields in ({}, {"t_us": old_us}):
        assert plant.hear({"job": "retained", **fields}, retained=True).job == "old"
    context = plant.hear({"layer": 3, "t_us": old_us, "repeat": True})
    assert (context.layer, context.stale, plant.equipment.trouble()) == (3, True, None)
    assert plant.hear({"job": "new", "t_us": now_us()}, retained=True).job == "new"
    assert plant.equipment.rejected() == {"context": 2}


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ('x_mm = "x"', "needs either topic"),
        ('topic = "t"', "maps nothing"),
        ('topic = "a/#/b"\nx_mm = "x"', "whole level"),
        ('topic = "t"\nx_mm = "tool-x"', "'tool-x' for x_mm, which is not JMESPath"),
        ('topic = "t"\nxmm = "x"', "did you mean inputs.0.x_mm"),
        ('opcua = "opc.tcp://a:secret@plc:1"\nx_mm = "i=1"', "without a name or password$"),
        ('opcua = "opc.tcp://plc:1"\nx_mm = "i=1"\npassword_file = "p"', "the certificates"),
        ('topic = "t"\n' + "".join(f'signals.s{n} = "x"\n' for n in range(33)), "limit is 32"),
    ],
)
def test_a_faulty_input_is_refused_with_its_cause(tmp_path, table, message):
    (tmp_path / "cell.toml").write_text(f"[[inputs]]\n{table}")
    with pytest.raises(InputError, match=message) as refusal:
        load_settings(tmp_path / "cell.toml")
    assert "secret" not in str(refusal.value)
