import pandas as pd
import pytest
from support import Server, rough

import eqsmith


@pytest.fixture(autouse=True)
def no_ambient_model(monkeypatch):
    for name in ("EQSMITH_MODEL", "EQSMITH_API_KEY", "OPENAI_API_KEY"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def server():
    with Server() as running:
        yield running


@pytest.fixture(scope="session")
def finished():
    with Server() as running:
        return eqsmith.discover(
            rough(), "y", model=running.url, method="deliberate", max_samples=52
        )


@pytest.fixture
def rough_file(tmp_path):
    pd.DataFrame(rough()).to_csv(tmp_path / "rough.csv", index=False)
    return tmp_path / "rough.csv"
