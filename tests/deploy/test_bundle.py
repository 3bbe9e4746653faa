"""The bundle's jobs against the types that Databricks publishes for them."""

import pytest
import yaml

from tests.support.processes import JOBS

pytestmark = pytest.mark.slow

BUNDLE = yaml.safe_load((JOBS / "databricks/databricks.yml").read_text())


@pytest.mark.parametrize("name", BUNDLE["resources"]["jobs"])
def test_a_job_has_only_published_fields_and_each_task_an_environment(name):
    jobs = pytest.importorskip("databricks.bundles.jobs")
    written = BUNDLE["resources"]["jobs"][name]
    job = jobs.Job.from_dict(written)
    assert job.as_dict() == written
    assert {task.environment_key for task in job.tasks} == {each.environment_key for each in job.environments}
    with pytest.raises(ValueError, match="environment_kye"):
        jobs.Task.from_dict(written["tasks"][0] | {"environment_kye": "x"})
