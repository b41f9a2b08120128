#!/usr/bin/python3 -B
"""Uses the exported and the served pages in one headless Chromium, as a person would.

Run from the tree's root, with BUILD set. Writes TAP. Arguments choose tests by a part of the name.
"""
import re
import sys
import tempfile
import traceback

import test_figures
import test_served
import test_views
from test_driver import Page, same, start_browser


def main():
    tests = [(name[5:].replace("_", " "), test)
             for cases in (test_figures, test_views, test_served)
             for name, test in vars(cases).items() if name.startswith("test_")
             and any(part in f"{cases.__name__}.{name}" for part in sys.argv[1:] or [""])]
    failures = 0
    print(f"1..{len(tests)}")
    with tempfile.TemporaryDirectory() as folder, start_browser() as browser:
        for index, (name, test) in enumerate(tests, 1):
            page = Page(browser, folder)
            try:
                test(page)
                same(browser.get_log("browser"), [])
                print(f"ok {index} {name}", flush=True)
            except Exception:
                failures += 1
                details = f"{traceback.format_exc()}{browser.get_log('browser')}"
                print(f"not ok {index} {name}", re.sub("(?m)^", "# ", details), sep="\n")
            finally:
                page.close()
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
