cimport cython

from pypilot._protocol.team.butterfly cimport Step
from pypilot._protocol.team.member cimport Member

cpdef allreduce(Member member, signature, value, combiner, out)
cpdef reduce(Member member, signature, value, combiner, root)

@cython.locals(step=Step, rounds=list, steps=list, parcel=tuple)
cpdef scan(Member member, signature, value, combiner)

@cython.locals(step=Step, parcel=tuple)
cdef _fold_towards(Member member, total, combiner, int root)

cdef _filled(out, result)
