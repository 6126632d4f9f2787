cimport cython

from pypilot._farm.runner cimport Runner
from pypilot._farm.slate cimport Slate


@cython.locals(place=Py_ssize_t, last=Py_ssize_t)
cdef list _run(Runner runner, Slate slate, list payloads, double deadline)

cdef _flush()
