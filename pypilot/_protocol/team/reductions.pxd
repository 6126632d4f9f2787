cimport cython

from pypilot._format.combiners cimport Combiner, Copying
from pypilot._protocol.team.butterfly cimport Step
from pypilot._protocol.team.member cimport Member

cpdef allreduce(Member member, signature, value, Combiner combiner, out)
cpdef reduce(Member member, signature, value, Combiner combiner, root)

@cython.locals(step=Step, rounds=list, steps=list, parcel=tuple)
cpdef scan(Member member, signature, value, Combiner combiner)

@cython.locals(step=Step, parcel=tuple)
cdef _fold_towards(Member member, total, Combiner combiner, int root)
