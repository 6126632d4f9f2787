"""`python -m pypilot.watch PROGRAM [ARGS]...` runs an mpi4py program as `pypilot run` watches it.

Put it after any launcher, on every rank: `mpiexec -n 4 python -m pypilot.watch program.py`.
"""

import os
import shlex
import sys

from pypilot._base import options
from pypilot._launch import lone_hub
from pypilot._os.invitation import VARIABLE
from pypilot._watch.environment import START, watching

__all__: list[str] = []


def _main() -> None:
    words = list(options.arguments_as_typed())
    pi_options = options.remove_options(words)
    if not words or words[0] in ("-h", "--help"):
        print("usage: python -m pypilot.watch (PROGRAM | -m MODULE | -c CODE) [ARGS]...")
        sys.exit(0 if words else 2)
    if sys.flags.ignore_environment or sys.flags.no_site:
        sys.exit("pypilot: the watch cannot start under Python's -E, -I or -S. Leave that out.")
    environment = dict(os.environ)
    environment |= watching(environment, environment.get(VARIABLE) or START + lone_hub.__name__)
    if pi_options:
        environment[options.VARIABLE] = shlex.join(pi_options)
    own = next(n for n, word in enumerate(sys.orig_argv) if word.endswith(__spec__.name))
    flags = [word for word in sys.orig_argv[1:own] if word != "-m"]
    # Python starts afresh, so that the program is `__main__` just as it would be unwatched.
    os.execve(sys.executable, [sys.executable, *flags, *words], environment)


if __name__ == "__main__":
    _main()
