"""Usage: pace.py START STEP_SECONDS STEPS

Does one piece of work over and over, and prints the rounds that ended in each step. START is on the
monotonic clock."""

import ast
import inspect
import sys
import time

start, step_seconds = map(float, sys.argv[1:3])
rounds = [0] * int(sys.argv[3])
source = inspect.getsource(ast.NodeTransformer)
while (step := (time.monotonic() - start) // step_seconds) < len(rounds):
    if step >= 0:
        rounds[int(step)] += 1
    ast.unparse(ast.parse(source))
print(*rounds)
