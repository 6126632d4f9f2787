cimport cython

from pypilot._shipping.plain cimport Copier

cdef list _forks


@cython.final
cdef class Runner:
    # Only what each task uses is declared.
    cdef dict __dict__
    cdef bint _has_notes, _has_process, _is_in_function, _was_stopped
    cdef Copier _copier
    cdef list _mapped_files
    cdef object _draws, _files, _function, _meter, _mirror, _script, _unprepared
    cdef Py_ssize_t _forks

    cpdef run(self, payload)
    cdef _measure(self, payload)

    @cython.locals(copier=Copier)
    cdef _call(self, payload)
