"""`sparkseq vocab`, for spark-submit: spark-submit jobs/train_vocab.py conf/translate.yaml --to v1.model"""

import sys

from sparkseq.cli import main

if __name__ == "__main__" and (code := main(["vocab", *sys.argv[1:]])):
    sys.exit(code)
