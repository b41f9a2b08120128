"""Work for Python: puts the standard library's own sources through a spread of its modules."""

import ast
import collections
import difflib
import io
import json
import marshal
import pickle
import re
import tokenize
from pathlib import Path


def digest(source: str) -> None:
    tree = ast.parse(source)
    marshal.loads(marshal.dumps(compile(tree, "source", "exec")))
    pickle.loads(pickle.dumps(tree))
    tokens = [token.string for token in tokenize.generate_tokens(io.StringIO(source).readline)]
    json.loads(json.dumps(collections.Counter(tokens), sort_keys=True))
    sorted(set(re.findall(r"\b[a-z_]{4,}\b", source)), key=str.casefold)
    list(difflib.unified_diff(source.splitlines(), ast.unparse(tree).splitlines()))


if __name__ == "__main__":
    for path in sorted(Path(ast.__file__).parent.glob("*.py")):
        digest(path.read_text(encoding="utf-8"))
