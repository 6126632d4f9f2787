"""Tells from a test's source whether it uses MPI, so that only such tests run on both libraries.

A test does if it, or a fixture or helper that it names, asks for ranks or for a launcher. Taking
one too many only costs time. One that is missed fails when it asks `support.start` for ranks.
"""

import functools
import inspect
import re
import sys

_SIGNS = re.compile(r'\branks=|"ranks"|mpiexec|mpi4py|"pypilot"|%%pilot|%load_ext')


def uses_mpi(item):
    if getattr(item, "callspec", None) and item.callspec.params.get("ranks", 1) is None:
        return False
    return _reaches_a_launcher(item.function)


@functools.cache
def _reaches_a_launcher(test):
    found, waiting = {test}, [test]
    while waiting:
        speaks_of_mpi, helpers = _read(waiting.pop())
        if speaks_of_mpi:
            return True
        waiting += helpers - found
        found |= helpers
    return False


@functools.cache
def _read(code):
    """Return whether a function or class shows a sign of MPI, and the helpers that it names."""
    try:
        source = inspect.getsource(code)
    except OSError:  # A class that was made by a call.
        return False, set()
    module = sys.modules[code.__module__]
    words = set(re.findall(r"\w+", source))
    scopes = [module, sys.modules.get(f"{module.__package__}.conftest")]
    scopes += filter(_is_helper_module, (getattr(module, word, None) for word in words))
    named = [getattr(scope, word, None) for scope in scopes for word in words]
    helpers = [inspect.unwrap(thing) for thing in named if callable(thing)]
    return bool(_SIGNS.search(source)), {
        helper
        for helper in helpers
        if (inspect.isfunction(helper) or inspect.isclass(helper))
        and _is_helper_module(sys.modules.get(helper.__module__))
    }


def _is_helper_module(thing):
    # All that starts a program leads to `support`, which names mpiexec even for a serial one.
    name = thing.__name__ if inspect.ismodule(thing) else ""
    return name.startswith("tests.") and name != "tests.support"
