from pathlib import Path

import pytest

from tests.support.skips import LIST

SKIPS = {
    "could not import 'absent_module'*": "pytest.importorskip('absent_module')",
    "in the body": "def test_it(): pytest.skip('in the body')",
    "by a mark": "@pytest.mark.skipif(True, reason='by a mark')\ndef test_it(): pass",
    "in a fixture": "@pytest.fixture\ndef f(): pytest.skip('in a fixture')\ndef test_it(f): pass",
    "got empty parameter set*": "@pytest.mark.parametrize('x', [])\ndef test_it(x): pass",
    "known": "@pytest.mark.xfail(reason='known')\ndef test_it(): assert False",
}


@pytest.fixture
def run(pytester, monkeypatch):
    monkeypatch.delenv("PYTEST_ADDOPTS", raising=False)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    pytester.mkdir("tests")

    def run(code, allowed, *arguments):
        pytester.makepyfile(test_a=f"import pytest\n{code}", test_b="def test_passes(): pass")
        (pytester.path / LIST).write_text(repr(allowed))
        return pytester.runpytest_inprocess("-p", "tests.support.skips", *arguments)

    return run


@pytest.mark.parametrize(("reason", "code"), SKIPS.items(), ids=list(SKIPS))
def test_a_skip_fails_in_ci_unless_it_is_listed(run, reason, code):
    refused = run(code, [], "--lane=quick")
    assert refused.ret == pytest.ExitCode.TESTS_FAILED
    refused.stdout.fnmatch_lines(["*does not allow*", f"test_a.py*: {reason}", "*1 passed*"])
    assert run(code, [{"tests": "test_a.py*", "reason": reason}], "--lane=quick").ret == 0
    assert run(code, []).ret == 0


def test_an_entry_holds_only_for_its_test_reason_and_lanes(run):
    entry = {"tests": "test_a.py::test_it", "reason": "in the body", "lanes": ["oldest"]}
    assert run(SKIPS["in the body"], [entry], "--lane=oldest").ret == 0
    for other in ({"tests": "test_b.py*"}, {"reason": "another"}, {"lanes": ["quick"]}):
        assert run(SKIPS["in the body"], [entry | other], "--lane=oldest").ret == 1


def test_every_test_run_of_ci_names_its_lane():
    script = (Path(__file__).parents[2] / ".ci/run").read_text()
    runs = [line for line in script.splitlines() if "scripts/test" in line or "-m pytest" in line]
    assert runs and all("--lane=" in line for line in runs)
