import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder that holds ded-porosity and the other public data sets."""
    folder = os.environ.get("MELTWATCH_TEST_DATA")
    if not folder:
        pytest.skip("MELTWATCH_TEST_DATA does not name the public data sets")
    return Path(folder).resolve()
