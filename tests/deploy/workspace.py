"""Stands in for what Databricks puts around a notebook or a wheel task. Spark itself is real.

These functions run in a process of their own: pyspark cannot be a Connect client and a classic one at once.
"""

import ast
import importlib.metadata
import os
import re
import sys
from types import SimpleNamespace
from unittest import mock

from tests.conftest import ROOT
from tests.support.serverless import serverless

NOTEBOOK = ROOT / "jobs/databricks/notebook.py"


def attach(url, volumes):
    """As on Databricks, the environment says where Spark is. `volumes` takes the place of /Volumes."""
    os.environ.pop("SPARK_LOCAL_REMOTE", None)  # left by a shared session on Connect
    os.environ.update(SPARK_REMOTE=url, DATABRICKS_RUNTIME_VERSION="client.4")
    from sparkseq.engine.spark import cluster, preflight

    preflight.VOLUMES = cluster.VOLUMES = f"{volumes}/"


def session():
    from pyspark.sql import SparkSession

    return SparkSession.builder.getOrCreate()


def has_session():
    from pyspark.sql import SparkSession

    return SparkSession.getActiveSession() is not None


def evaluate(code, **names):
    with serverless():
        return _run_cell(code, {"spark": session(), **names})


def run_notebook(parameters):
    """Returns the HTML of each cell that shows something, and what the guard refused."""
    header, source = NOTEBOOK.read_text().split("\n", 1)
    assert header == "# Databricks notebook source"
    values = dict(parameters)

    def text(name, default):
        values.setdefault(name, default)

    widgets = SimpleNamespace(text=text, get=values.__getitem__)
    names = {"spark": session(), "dbutils": SimpleNamespace(widgets=widgets)}
    with serverless() as refused:
        results = [_run_cell(cell, names) for cell in source.split("\n# COMMAND ----------\n")]
        return [result._repr_html_() for result in results if result is not None], refused


def run_wheel_task(task):
    """Returns what the guard refused."""
    assert task["package_name"] == "sparkseq"
    # An editable install's metadata may be older than the project file.
    declared = re.search(rf'^{task["entry_point"]} = "(.+?)"', (ROOT / "pyproject.toml").read_text(), re.M)
    function = importlib.metadata.EntryPoint(task["entry_point"], declared[1], "console_scripts").load()
    with serverless() as refused, mock.patch.object(sys, "argv", ["sparkseq", *task["parameters"]]):
        assert function() is None
    return refused


def _run_cell(code, names):
    cell = ast.parse(code)
    last = cell.body.pop() if cell.body and isinstance(cell.body[-1], ast.Expr) else None
    exec(compile(cell, "<cell>", "exec"), names)
    return eval(compile(ast.Expression(last.value), "<cell>", "eval"), names) if last else None
