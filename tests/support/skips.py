"""In a lane of CI, a skip fails the run unless tests/allowed_skips.yaml names it with its reason."""

from fnmatch import fnmatchcase

import pytest
import yaml

LIST = "tests/allowed_skips.yaml"


def pytest_addoption(parser):
    parser.addoption("--lane", help=f"fail on every skip that {LIST} does not allow in this lane of CI")


def pytest_configure(config):
    if lane := config.getoption("--lane"):
        entries = yaml.safe_load((config.rootpath / LIST).read_text("utf-8"))
        config.pluginmanager.register(SkipCheck([e for e in entries if lane in e.get("lanes", [lane])]))


class SkipCheck:
    def __init__(self, allowed):
        self.allowed = allowed
        self.unlisted = []

    def pytest_runtest_logreport(self, report):
        if not report.skipped:
            return
        # An expected failure hides a test as well as a skip does.
        reason = report.wasxfail if hasattr(report, "wasxfail") else report.longrepr[2]
        reason = reason.removeprefix("Skipped: ")
        if not any(
            fnmatchcase(report.nodeid, entry["tests"]) and fnmatchcase(reason, entry["reason"])
            for entry in self.allowed
        ):
            self.unlisted.append(f"{report.nodeid}: {reason}")

    # A module can skip while it is imported.
    pytest_collectreport = pytest_runtest_logreport

    def pytest_sessionfinish(self, session):
        if self.unlisted:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter):
        if self.unlisted:
            terminalreporter.section(f"FAILED: skips that {LIST} does not allow", red=True)
            terminalreporter.line("\n".join(self.unlisted))
