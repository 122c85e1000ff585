"""The one table of learners. Importing it loads no learning library."""

from dataclasses import dataclass
from importlib.util import find_spec

from meltwatch_models.errors import InputError

PRETRAINED_PREFIX = "timm:"


@dataclass(frozen=True)
class Family:
    """What training needs to know about a learner before loading it. Preferred values first."""

    module: str
    """The file in this folder whose `make(lesson)` gives the learner."""
    sides: tuple[int, ...]
    rotations_deg: tuple[float, ...]
    novelty_weight: float = 0
    steps: int | None = None
    extra: str = ""
    needs: tuple[str, ...] = ()
    confidence: float = 0.9
    """With tens of defects most differences are chance. So it displaces a preferred learner only
    if it leads in this share of the bootstrap draws of groups."""

    @property
    def installed(self) -> bool:
        return all(find_spec(module) for module in self.needs)

    @property
    def remedy(self) -> str:
        return f'install it in the meltwatch checkout with: pip install ".[{self.extra}]"'


FAMILIES = {
    "svm": Family("svm", (64,), (0, 15), 2),
    "flaw-cnn": Family("flaw_cnn", (128,), (180, 15), 4, 160, "deep", ("torch",), confidence=0.5),
    "cnn": Family("cnn", (64, 32), (15, 180), 4, 300, "deep", ("torch",)),
    "polar-forest": Family("polar_forest", (64,), (15, 180), 2),
    "mnd": Family("mnd", (64, 32), (0, 15)),
}
"""In the order that `auto` prefers when validation cannot tell them apart. `flaw-cnn` needs only
a plain lead, since it sees detail that the others never do."""

_PRETRAINED = Family(
    "transfer", (224,), (15,), 0, 60, "pretrained", ("torch", "timm", "onnxscript")
)


def family_of(model: str) -> Family:
    """`InputError` if the learner's libraries are missing."""
    family = _PRETRAINED if model.startswith(PRETRAINED_PREFIX) else FAMILIES[model]
    if not family.installed:
        raise InputError(f"{model} needs the `{family.extra}` extra; {family.remedy}")
    return family
