"""Classifiers from elsewhere: one that plain torch has trained, and small ones of each form."""

import re
import shlex
import shutil
import warnings

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from scipy.stats import spearmanr
from typer.testing import CliRunner

from meltwatch.cli import app
from meltwatch_models.errors import InputError
from meltwatch_models.model import Model
from meltwatch_models.preparation import window_for
from meltwatch_stream.running import open_monitor
from meltwatch_stream.settings import Settings
from meltwatch_stream.store import models
from meltwatch_training import Dataset, ImportSettings, import_model, load_dataset, retraining
from tests.rig.manual import ROOT, blocks
from tests.rig.recorded import record

RANDOM = np.random.default_rng(0)
SPOTS = {"ok": None, "pore": (slice(0, 8), slice(0, 12)), "crack": (slice(24, 32), slice(36, 48))}


def spotted(label):
    """A pool in the middle of 48×32 pixels. A defect is a brighter corner."""
    frame = RANDOM.normal(20, 6, (32, 48)).clip(0)
    frame[10:22, 16:32] += 180
    if SPOTS[label]:
        frame[SPOTS[label]] += RANDOM.uniform(5, 30)
    return frame.astype(np.uint8)


LABELS = ["ok", "ok", "ok", "pore", "crack"] * 20
FRAMES = [spotted(label) for label in LABELS]
DATA = Dataset.from_frames(FRAMES, LABELS, np.arange(100) // 10)


def corner_model(path, shape, classes, last=None, opset=13):
    """Linear in 12×8 images of pixel / 255; each defect's logit follows its corner."""
    maps = {name: np.zeros((8, 12)) for name in SPOTS}
    maps["pore"][:2, :3] = maps["crack"][6:, 9:] = 5
    maps["defect"] = maps["pore"] + maps["crack"]
    weights = np.array([maps[name] for name in classes])
    bias = -weights.sum(axis=(1, 2)) * 25 / 255
    if len(shape) == 4:
        axis = 1 if shape[1] in (1, 3) else 3
        weights = np.stack([weights / shape[axis]] * shape[axis], axis)
    nodes = [
        helper.make_node("Reshape", ["x", "rows"], ["flat"]),
        helper.make_node("Gemm", ["flat", "w", "b"], ["y0"], transB=1),
        *(helper.make_node(op, [f"y{n}"], [f"y{n + 1}"]) for n, op in enumerate(last or ())),
    ]
    constants = {
        "rows": np.array([1 if shape[0] == 1 else 0, -1]),
        "w": weights.reshape(len(classes), -1).astype(np.float32),
        "b": bias.astype(np.float32),
    }
    graph = helper.make_graph(
        nodes,
        "corners",
        [helper.make_tensor_value_info("x", 1, shape)],
        [helper.make_tensor_value_info(nodes[-1].output[0], 1, [shape[0], len(classes)])],
        [numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    opsets = [helper.make_opsetid("", opset)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=9), path)
    return path


@pytest.mark.parametrize(
    ("shape", "outputs", "last", "opset", "flags"),
    [
        (["n", 1, 8, 12], ["ok", "defect"], None, 11, {}),
        ([1, 3, 8, 12], ["defect", "ok"], ["Softmax"], 20, {"classes": "defect,good"}),
        (["n", 8, 12, 3], ["ok", "defect"], ["Softmax", "Abs"], 13, {"mean": "0.1,0,-0.1"}),
        (["n", "h", "w"], ["defect"], ["Sigmoid", "Abs"], 18, {"size": "12x8"}),
        ([1, 8, 12, 1], ["defect"], None, 13, {}),
    ],
)
def test_each_form_of_classifier_ranks_frames_as_it_does_itself(
    tmp_path, shape, outputs, last, opset, flags
):
    file = corner_model(tmp_path / "m.onnx", shape, outputs, last, opset)
    model = import_model(file, DATA, ImportSettings(divide=255, **flags)).model
    frames = [spotted(label) for label in LABELS]
    corners = [each[SPOTS["pore"]].mean() + each[SPOTS["crack"]].mean() for each in frames]
    judged = model.judge(model.prepare(frames))
    assert model.info.classes == ("ok", "defect")
    assert spearmanr(judged.scores, corners).statistic > 0.98
    assert np.mean(np.array(judged.verdicts) == (np.array(LABELS) != "ok")) > 0.93


def test_a_small_pool_gets_no_window_since_the_classifier_knows_whole_frames(tmp_path):
    frames = [np.kron(each // 2, np.ones((8, 8), np.uint8)) for each in FRAMES]
    for frame in frames:
        frame[80:176, 128:256] = 10
        frame[120:132, 180:192] = 250
    assert window_for(frames) is not None
    file = corner_model(tmp_path / "m.onnx", ["n", 1, 8, 12], ["ok", "defect"])
    data = Dataset.from_frames(frames, LABELS, DATA.groups)
    assert import_model(file, data, ImportSettings(divide=128)).card.validation.recall.value > 0.9


def test_a_classifier_of_kinds_names_them(tmp_path):
    file = corner_model(tmp_path / "m.onnx", ["n", 1, 8, 12], ["pore", "ok", "crack"])
    model = import_model(file, DATA, ImportSettings(divide=255, classes="Pore,ok,crack")).model
    assert model.judge(model.prepare(FRAMES[3:5])).kinds == ["pore", "crack"]


@pytest.mark.parametrize(
    ("shape", "outputs", "flags", "message"),
    [
        (["n", 1, 8, 12], ["defect", "ok"], {}, r"AUC 0\.0\d\); check the order of --classes"),
        (["n", 1, 8, 12], ["ok", "pore", "crack"], {}, "tells 3 classes apart"),
        (["n", 1, 8, 12], ["ok", "pore", "crack"], {"classes": "ok,pore,crak"}, "names crak"),
        (["n", 1, 8, 12], ["ok", "defect"], {"classes": "pore,crack"}, "must name ok once"),
        (["n", 1, 8, 12], ["ok", "defect"], {"std": "1,1,1"}, "--std has 3 numbers"),
        (["n", 1, 8, 12], ["ok", "defect"], {"output": "probabilities"}, "no probabilities"),
        (["n", 1, "h", "w"], ["ok", "defect"], {}, "fails on a batch of 48×32 images"),
        ([4, 1, 8, 12], ["ok", "defect"], {}, "a batch that is open or 1"),
    ],
)
def test_what_does_not_fit_is_refused_with_its_cause(tmp_path, shape, outputs, flags, message):
    with pytest.raises(InputError, match=message):
        import_model(
            corner_model(tmp_path / "m.onnx", shape, outputs), DATA, ImportSettings(**flags)
        )


def test_files_that_are_no_foreign_classifier_are_refused(tmp_path, sim_model):
    (tmp_path / "m.pt").write_bytes(b"PK\3\4 a pickle")
    for file, message in [("m.pt", "no ONNX model"), ("none", "cannot read"), (sim_model, "add`")]:
        with pytest.raises(InputError, match=message):
            import_model(tmp_path / file, DATA)


def test_the_manual_s_model_from_torch_runs_shadows_and_is_compared(
    tmp_path, monkeypatch, sim_frames, sim_model, broker
):
    torch = pytest.importorskip("torch")
    monkeypatch.chdir(tmp_path)
    cell = record("data", sim_model, seconds=10)
    cell.label_truth()
    lit = [each.seq for each in cell.messages if each.verdict != "idle"]
    taught = load_dataset(sim_frames)
    pixels = torch.tensor(np.array([each.read() for each in taught.examples], np.float32))
    images = torch.nn.functional.avg_pool2d((pixels[:, None] / 4095 - 0.2) / 0.3, 4)
    images, is_ok = images.repeat(1, 3, 1, 1), torch.tensor(taught.labels == 0).long()
    torch.manual_seed(0)
    nn = torch.nn
    net = nn.Sequential(nn.Conv2d(3, 8, 3, 2), nn.ReLU(), nn.Flatten(), nn.Linear(392, 2))
    optimiser = torch.optim.Adam(net.parameters(), 0.01)
    for _ in range(60):
        optimiser.zero_grad()
        nn.functional.cross_entropy(net(images[::2]), is_ok[::2]).backward()
        optimiser.step()
    with warnings.catch_warnings(action="ignore"):  # the newer exporter needs onnxscript
        torch.onnx.export(net.eval(), images[:1], "net.onnx", dynamo=False)
    shutil.copytree(sim_frames, "frames")

    (call,) = (each for each in blocks(ROOT / "docs/plant.md", "") if "models import" in each)
    done = CliRunner().invoke(app, shlex.split(call)[1:], catch_exceptions=False)
    assert done.exit_code == 0
    model = Model.load("cell.onnx")
    logits = net(images).detach().numpy()
    scores = model.predict(list(pixels.numpy().astype(np.uint16))).score
    assert spearmanr(scores, logits[:, 0] - logits[:, 1]).statistic > 0.999
    own = Model.load(sim_model).info.model_dump(exclude_none=True)
    assert model.info.model_dump(exclude_none=True).keys() == own.keys()
    assert re.search(r"An imported model\s+that finds defect", (tmp_path / "cell.html").read_text())

    models.add(cell.folder, model, tmp_path / "cell.onnx")
    check = retraining.compare(cell.folder, model.id)
    assert (check.challenger, models.entry(cell.folder, model.id).gate) == (model.id, check)
    cell.control.shadow(model.id)
    np.save("lit.npy", [cell.cell.frame(seq) for seq in lit[:200]])
    settings = {"source": "lit.npy", "broker": broker.url, "metrics": {"port": 0}}
    with open_monitor(Settings(model=sim_model, data_dir="data", **settings)) as monitor:
        monitor.run()
    assert models.entry(cell.folder, model.id).shadowing[0].frames > 0
    with open_monitor(Settings(model="cell.onnx", data_dir="other", **settings)) as monitor:
        verdicts = monitor.run().frames.verdicts
    assert min(verdicts["ok"], verdicts["defect"]) > 10
