import pytest

import poisonlp


@pytest.fixture(scope="session")
def logged(tmp_path_factory):
    return poisonlp.load(
        poisonlp.generate("repeated", tmp_path_factory.mktemp("log") / "log.csv", steps=2).problem
    )
