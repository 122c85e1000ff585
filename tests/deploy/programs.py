import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]


def call(*command, check=True, **options):
    done = subprocess.run(
        list(map(str, command)), capture_output=True, encoding="utf-8", timeout=120, **options
    )
    assert not (check and done.returncode), done.stdout + done.stderr
    return done


def relocated(text, places):
    """`text` with its fixed paths and ports replaced by a test's own."""
    for fixed, own in places.items():
        assert fixed in text, fixed
        text = text.replace(fixed, str(own))
    return text
