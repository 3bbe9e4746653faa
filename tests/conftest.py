import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

pytest_plugins = ["pytester", "tests.support.skips"]

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

ROOT = Path(__file__).resolve().parent.parent
# Without this, the longest tests take part of their input, and some run on fewer stacks, to keep CI short.
FULL = os.environ.get("SPARKSEQ_FULL") == "1"


def pytest_addoption(parser):
    parser.addoption("--connect", action="store_true", help="run the Spark tests through Spark Connect")
    parser.addoption("--half", action="store_true", help="every second Spark test, unless SPARKSEQ_FULL=1")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        if "spark" in item.fixturenames:
            item.add_marker(pytest.mark.spark)
    if config.getoption("--half") and not FULL:
        quick = [
            item for item in items if "spark" in item.fixturenames and not item.get_closest_marker("slow")
        ]
        left_out = set(quick[1::2])
        config.hook.pytest_deselected(items=quick[1::2])
        items[:] = [item for item in items if item not in left_out]


@pytest.fixture(scope="session")
def corpora():
    """The folder of real corpora, which is not part of the repository."""
    folder = Path(os.environ.get("SPARKSEQ_CORPORA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip(f"no real corpora in {folder}; set SPARKSEQ_CORPORA")
    return folder


@pytest.fixture(scope="session")
def spark(request, tmp_path_factory):
    from tests.support.sessions import start_session

    session = start_session(tmp_path_factory.mktemp("spark"), connect=request.config.getoption("--connect"))
    yield session
    session.stop()


@pytest.fixture(autouse=True)
def as_on_serverless(request):
    """With --connect, nothing may even try what Databricks serverless refuses."""
    marks = {mark.name for mark in request.node.iter_markers()}
    if not request.config.getoption("--connect") or "spark" not in marks or "tunes_spark" in marks:
        yield
        return
    from tests.support.serverless import serverless

    with serverless() as refused:
        yield
    assert refused == []
