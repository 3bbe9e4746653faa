"""Starts Spark's Python workers from the installed pyspark, whose modules are compiled already.

Spark puts a zip of the same sources first on the path, and Python would compile those at every start.
"""

import runpy
import sys

if __name__ == "__main__":
    sys.path[:] = [entry for entry in sys.path if not entry.endswith("pyspark.zip")]
    runpy.run_module("pyspark.daemon", run_name="__main__", alter_sys=True)
