"""Whether a camera and a producer come from one company, which spells its name in many ways."""

import re

RENAMED = {
    "avt": "allied",
    "alliedvision": "allied",
    "point": "flir",
    "teledyne": "flir",
    "matrix": "balluff",
}
"""By the first word: Point Grey became FLIR and then Teledyne, and Matrix Vision Balluff."""


def same_maker(first: str, second: str) -> bool:
    return _maker(first) == _maker(second)


def _maker(vendor: str) -> str:
    words = [word for word in re.findall(r"[^\W_]+", vendor.casefold()) if word != "the"]
    return RENAMED.get(words[0], words[0]) if words else ""
