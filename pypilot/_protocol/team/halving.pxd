cimport cython

from pypilot._protocol.team.butterfly cimport Butterfly, Step
from pypilot._protocol.team.member cimport Member

@cython.locals(found=list, step=Step, start=Py_ssize_t, stop=Py_ssize_t, middle=Py_ssize_t)
cdef list _halves(Member member, Py_ssize_t length)

cdef _trade(Member member, partner, sent=*, buffer=*)
cdef _trade_items(Member member, partner, sent=*, buffer=*)

@cython.locals(butterfly=Butterfly, step=Step, distance=int, halves=list)
cpdef broadcast(Member member, part, int root)

@cython.locals(butterfly=Butterfly, step=Step, work=list)
cpdef reduce_scatter(Member member, own, total, combiner)

@cython.locals(butterfly=Butterfly, step=Step, distance=int)
cpdef gather_stretches(Member member, items, root)
