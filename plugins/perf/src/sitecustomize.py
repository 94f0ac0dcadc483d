"""Turns on CPython's perf trampolines for a recorded command, and then steps aside.

PYTHONPERFSUPPORT would turn them on too, but with them each Python call takes C stack, and a deeply recursive program
then fails. Here they go off again when a program asks for more depth or less stack than they leave room for.

Every Python on the way reads this file, so it has only the syntax of Python 2.
"""

import os
import sys

SAFE_DEPTH = 2000
SAFE_THREAD_STACK = 2 << 20


def guard(module, name, unsafe_values):
    # type: (object, str, range) -> None
    original = getattr(module, name)

    def guarded(*arguments):
        # type: (int) -> object
        result = original(*arguments)
        if arguments and int(arguments[0]) in unsafe_values:
            sys.deactivate_stack_trampoline()
        return result

    setattr(module, name, guarded)


def make_room():
    # type: () -> None
    """The first releases of 3.12 count two C calls for each Python call, and allow only 1,500."""
    import ctypes

    leave_call = ctypes.pythonapi["Py_LeaveRecursiveCall"]
    for _ in range(2 * SAFE_DEPTH):
        leave_call()


def turn_on_trampolines():
    # type: () -> None
    import _thread

    if sys.is_stack_trampoline_active():
        return
    try:
        if sys.version_info < (3, 12, 4):
            make_room()
        sys.activate_stack_trampoline("perf")
    except (ImportError, AttributeError, ValueError):
        return
    guard(sys, "setrecursionlimit", range(SAFE_DEPTH + 1, sys.maxsize))
    guard(_thread, "stack_size", range(1, SAFE_THREAD_STACK))


folder = os.path.dirname(__file__)
sys.path[:] = [entry for entry in sys.path if entry != folder]
if hasattr(sys, "activate_stack_trampoline"):
    turn_on_trampolines()

# The user's own module of this name still runs. Where there is none, Python ignores the error.
this_module = sys.modules.pop(__name__)
__import__(__name__)
