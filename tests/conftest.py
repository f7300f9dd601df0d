import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def real_data():
    """The folder of real data sets; tests that take it are skipped without one."""
    if not os.environ.get("DOOB_TEST_DATA"):
        pytest.skip("DOOB_TEST_DATA is not set")
    return Path(os.environ["DOOB_TEST_DATA"])
