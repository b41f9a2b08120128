"""Does one piece of work over and over for that many seconds, and prints how often a second."""

import ast
import inspect
import sys
import time

source = inspect.getsource(ast.NodeTransformer)
start = time.perf_counter()
rounds = 0
while (elapsed := time.perf_counter() - start) < float(sys.argv[1]):
    ast.unparse(ast.parse(source))
    rounds += 1
print(rounds / elapsed)
