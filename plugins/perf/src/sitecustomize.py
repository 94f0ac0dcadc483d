"""Turns on CPython's perf trampolines for a recorded command, and then steps aside.

PYTHONPERFSUPPORT would turn them on too, with two risks. Each Python call then takes C stack, so here they go off again
when a program asks for more depth or less stack than they leave room for. And the perf map takes the lowest free
descriptor, so a daemon that closes all of them gets the map's lines in its next file.

Every Python on the way reads this file, so it has only the syntax of Python 2.
"""

import os
import sys

SAFE_DEPTH = 2000
SAFE_STACK = 2 << 20
# Opening a file there takes a system call for each lower one.
MAP_DESCRIPTOR = 2048

folder = os.path.dirname(__file__)


def report_turning_off():
    # type: () -> None
    try:
        os.close(os.open(folder + ".off", os.O_WRONLY | os.O_CREAT | os.O_EXCL))
    except OSError:
        pass


class Guard:
    """Stands in for a built-in function. As that one does, it pickles by name and is never bound as a method."""

    def __init__(self, module, name, unsafe_values):
        # type: (object, str, range) -> None
        self.original = getattr(module, name)
        self.unsafe_values = unsafe_values
        self.__module__ = self.original.__module__
        self.__doc__ = self.original.__doc__
        setattr(module, name, self)

    def __call__(self, *arguments):
        # type: (int) -> object
        result = self.original(*arguments)
        if arguments and int(arguments[0]) in self.unsafe_values and sys.is_stack_trampoline_active():
            sys.deactivate_stack_trampoline()
            report_turning_off()
        return result

    def __getattr__(self, name):
        # type: (str) -> object
        return getattr(self.original, name)

    def __reduce__(self):
        # type: () -> str
        return str(self.original.__name__)

    def __repr__(self):
        # type: () -> str
        return repr(self.original)


def open_map_out_of_the_way():
    # type: () -> None
    """Gives the map a high descriptor; where the limits allow, one that the program cannot get.

    It runs while the process has one thread. It calls no Python function, since that would write to the map.
    """
    close_map()
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = min(soft, hard - 1, MAP_DESCRIPTOR)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted + 1), hard))
    fillers = []
    try:
        fillers.append(os.open("/", os.O_PATH))
        while fillers[-1] < wanted:
            fillers.append(os.dup(fillers[0]))
        os.close(fillers.pop())
        has_failed = open_map()
    except OSError:
        has_failed = True
    for filler in fillers:
        os.close(filler)
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
    if has_failed:
        sys.deactivate_stack_trampoline()


def move_map_after_fork():
    # type: () -> None
    if sys.is_stack_trampoline_active():
        open_map_out_of_the_way()


def turn_on_trampolines():
    # type: () -> None
    import _thread

    if 0 <= resource.getrlimit(resource.RLIMIT_STACK)[0] < SAFE_STACK:
        report_turning_off()
        return
    # The first releases of 3.12 count two C calls for each Python call, and allow only 1,500.
    if sys.version_info < (3, 12, 4):
        for _ in range(2 * SAFE_DEPTH):
            api.Py_LeaveRecursiveCall()
    sys.activate_stack_trampoline("perf")
    open_map_out_of_the_way()
    os.register_at_fork(after_in_child=move_map_after_fork)
    Guard(sys, "setrecursionlimit", range(SAFE_DEPTH + 1, sys.maxsize))
    stack_size = Guard(_thread, "stack_size", range(1, SAFE_STACK))
    if "threading" in modules_before:
        vars(sys.modules["threading"])["stack_size"] = stack_size


path = [entry for entry in sys.path if entry != folder]
modules_before = set(sys.modules)
if hasattr(sys, "activate_stack_trampoline") and not sys.is_stack_trampoline_active():
    # The program may have modules of these names. They are neither run here, nor hidden from it later.
    sys.path[:] = [entry for entry in path if entry.startswith(os.path.dirname(os.__file__))]
    try:
        import ctypes
        import resource

        api = ctypes.PyDLL(None)
        open_map = api.PyUnstable_PerfMapState_Init
        close_map = api.PyUnstable_PerfMapState_Fini
        turn_on_trampolines()
    except (ImportError, AttributeError, ValueError, OSError):
        sys.deactivate_stack_trampoline()
    imported = [sys.modules.pop(name) for name in set(sys.modules) - modules_before]
sys.path[:] = path

# The user's own module of this name still runs. Where there is none, Python ignores the error.
this_module = sys.modules.pop(__name__)
__import__(__name__)
