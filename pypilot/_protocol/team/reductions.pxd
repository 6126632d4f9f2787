from pypilot._protocol.team.member cimport Member

cpdef allreduce(Member member, signature, value, combiner, out)
cpdef reduce(Member member, signature, value, combiner, root)
cpdef scan(Member member, signature, value, combiner)
cdef _fold_towards(Member member, total, combiner, root)
cdef _filled(out, result)
