"""Real servers on loopback, for the length of one test."""

import socket
import subprocess
import time
import urllib.request
from contextlib import ExitStack, contextmanager

direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def free_ports(count):
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [one.getsockname()[1] for one in sockets]


@contextmanager
def serving(command, ready_url, log):
    with log.open("wb") as output:
        server = subprocess.Popen(command, stdout=output, stderr=subprocess.STDOUT, cwd=log.parent)
    try:
        deadline = time.monotonic() + 120
        while not _answers(ready_url):
            assert server.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.2)
        yield
    finally:
        server.kill()
        server.wait()


def _answers(url):
    try:
        with direct.open(url, timeout=5):
            return True
    except OSError:
        return False
