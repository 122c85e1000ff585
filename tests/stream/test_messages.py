"""`python -m tests.stream.test_messages` writes the published schemas anew."""

import json

import pytest

from meltwatch_stream.messages import PAYLOADS, json_schema
from tests.rig.cell import SCHEMAS, validator


@pytest.mark.parametrize("name", PAYLOADS)
def test_the_published_schema_is_current(name):
    assert validator(name).schema == json_schema(name)
    validator(name).check_schema(json_schema(name))


def test_the_frame_schema_takes_the_minimal_message_and_refuses_a_wrong_verdict():
    message = {"v": 1, "run": "r", "seq": 1041, "t_us": 1798884901234567, "verdict": "defect"}
    message |= {"defect": True, "score": 0.93, "class": "dripping", "model": "8c", "settings": 3}
    assert validator("frame").is_valid(message)
    assert not validator("frame").is_valid(message | {"verdict": "good"})


if __name__ == "__main__":
    for name in PAYLOADS:
        (SCHEMAS / f"{name}.json").write_text(
            json.dumps(json_schema(name), indent=2) + "\n", "utf-8"
        )
