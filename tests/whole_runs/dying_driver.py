"""Runs a config, and kills its own process at a given moment: `dying_driver.py MOMENT ARGUMENTS...`."""

import logging
import os
import signal
import sys
import threading

from sparkseq.cli import main
from sparkseq.storage.location import Location

moment, *arguments = sys.argv[1:]


def die():
    os.kill(os.getpid(), signal.SIGKILL)


class InMidStage(logging.Handler):
    doomed = False

    def emit(self, record):
        if self.doomed:  # the stage was quicker than the timer
            die()
        if record.getMessage().startswith(moment):
            self.doomed = True
            threading.Timer(0.25, die).start()


def publish(self, content, original=Location.publish):
    if moment == f"before {self.name}":
        die()
    original(self, content)
    if moment == f"after {self.name}":
        die()


Location.publish = publish
logging.getLogger("sparkseq").addHandler(InMidStage())
sys.exit(main(arguments))
