"""`sparkseq run`, for spark-submit: spark-submit jobs/run_pipeline.py conf/translate.yaml --set out=/data"""

import sys

from sparkseq.cli import main

# Databricks takes any SystemExit for a failure, so success only returns.
if __name__ == "__main__" and (code := main(["run", *sys.argv[1:]])):
    sys.exit(code)
