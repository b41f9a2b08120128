"""Usage: python_stacks.py FOLDER

Spends time in the marks of FOLDER/libmarks.so, by a different way to each. Appends to
FOLDER/expected what Python itself says of the stack at each mark. It runs on CPython 3.8 on."""

import asyncio
import ctypes
import itertools
import json
import os
import signal
import sys
import threading
import traceback

FOLDER = sys.argv[1]
MILLISECONDS = 60
MARKS = ctypes.CDLL(f"{FOLDER}/libmarks.so")  # its calls release the GIL
HOLDING = ctypes.PyDLL(f"{FOLDER}/libmarks.so")
EXPECTED = open(f"{FOLDER}/expected", "a", buffering=1)
numbers = itertools.count(10)
marks = {}


def note(way, frame):
    """Gives the mark of that way."""
    if way not in marks:
        mark = f"mark_{next(numbers)}"
        marks[way] = MARKS[mark]
        stack = [
            (getattr(each.f_code, "co_qualname", each.f_code.co_name), each.f_code.co_filename,
             each.f_code.co_firstlineno, line)
            for each, line in traceback.walk_stack(frame)
        ]
        EXPECTED.write(json.dumps({"way": way, "mark": mark, "stack": stack[::-1]}) + "\n")
    return marks[way]


def burn(way, milliseconds=MILLISECONDS):
    note(way, sys._getframe())(milliseconds)


class Cart:
    def __init__(self, milliseconds=0):
        if milliseconds:
            burn("constructor", milliseconds)

    def total(self):
        def inner():
            return [burn("method") for _ in range(1)]

        return len(
            inner()
        )


def construct():
    """Often enough for the call to be specialised."""
    for milliseconds in [0] * 100 + [MILLISECONDS]:
        Cart(milliseconds)


def generate():
    yield
    yield burn("generator")


def delegate():
    yield from generate()


async def wait_and_burn():
    await asyncio.sleep(0)
    burn("coroutine")


async def serve():
    await wait_and_burn()


def called_back():
    burn("callback")
    return 0


def call_through_c():
    HOLDING.call_back(ctypes.CFUNCTYPE(ctypes.c_int)(called_back))


def recurse(depth):
    return recurse(depth - 1) if depth else burn("recursion")


def first_thread():
    burn("first thread")


def second_thread():
    burn("second thread")


def run_threads():
    """Those that burn are far down the interpreter's list."""
    done = threading.Event()
    threads = [threading.Thread(target=each) for each in (first_thread, second_thread)]
    waiting = [threading.Thread(target=done.wait) for _ in range(20)]
    for thread in threads + waiting:
        thread.start()
    burn("main thread")
    done.set()
    for thread in threads + waiting:
        thread.join()


def renamed(code, name, **others):
    if hasattr(code, "co_qualname"):
        others["co_qualname"] = name
    return code.replace(co_name=name, **others)


def nameless(way):
    burn(way)


def use_every_kind_of_string():
    for number, name in enumerate(["größe", "合計", "sum_\U0001d6d1", "half_\ud800"]):
        nameless.__code__ = renamed(nameless.__code__, name, co_filename=f"/{name[:-1]}.py")
        nameless(f"string {number}")


def reused(way):
    if way:
        burn(way, 2)


def reuse_addresses():
    """Two functions of one shape take turns at one address, and so do their names."""
    template, addresses = reused.__code__, {"even": set(), "odd_": set()}
    for way in list(addresses) * (MILLISECONDS // 2):
        reused.__code__ = renamed(template, "reused_" + way)
        addresses[way].add(id(reused.__code__))
        for each in [None] * 100 + [way]:  # often enough for it to get a version
            reused(each)
        reused.__code__ = template
    return addresses["even"] & addresses["odd_"]


def dump():
    """A library that ctypes has loaded is named only once the daemon has seen it stay mapped."""
    assert os.system('"$BUILD/everprof" dump') == 0


def in_child():
    os.setuid(65534)
    burn("child")
    os.kill(os.getpid(), signal.SIGSTOP)
    os._exit(0)


def fork():
    child = os.fork()
    if child == 0:
        in_child()
    next(numbers)
    os.waitpid(child, os.WUNTRACED)
    dump()
    os.kill(child, signal.SIGCONT)
    assert os.waitpid(child, 0)[1] == 0
    print(child)


def enter_subinterpreter():
    source = f"""
import time
def in_subinterpreter():
    end = time.thread_time() + {MILLISECONDS / 1000}
    while time.thread_time() < end:
        for _ in range(1000): pass
in_subinterpreter()"""
    assert HOLDING.run_in_subinterpreter(source.encode()) == 0


def in_greenlet():
    burn("greenlet")


def switch_greenlet():
    try:
        import greenlet
    except ImportError:
        return
    greenlet.greenlet(in_greenlet).switch()


def main():
    Cart().total()
    construct()
    list(delegate())
    asyncio.run(serve())
    call_through_c()
    recurse(200)
    fork()
    run_threads()
    use_every_kind_of_string()
    shared = reuse_addresses()
    switch_greenlet()
    enter_subinterpreter()
    dump()
    # The allocator of a free-threaded build takes longer to come back to an address.
    assert shared or "free-threading" in sys.version, "no address was reused"
    print(os.getpid())


main()
