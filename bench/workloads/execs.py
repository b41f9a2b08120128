"""Runs /bin/true that many times a second, for ever."""

import itertools
import os
import sys
import time

rate = float(sys.argv[1])
start = time.monotonic()
for n in itertools.count():
    time.sleep(max(start + n / rate - time.monotonic(), 0))
    os.waitpid(os.posix_spawn("/bin/true", ["true"], {"LC_ALL": "C"}), 0)
