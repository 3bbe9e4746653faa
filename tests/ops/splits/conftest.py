import pytest


@pytest.fixture
def warnings_of(spark, caplog):
    def run(plan):
        caplog.clear()
        rows = list(plan.iterator())
        return rows, " | ".join(r.getMessage() for r in caplog.records if r.levelname == "WARNING")

    return run
