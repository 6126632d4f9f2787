cimport cython

from pypilot._protocol.team.member cimport Member
from pypilot._protocol.team.moves cimport allgather

@cython.locals(choices=list, order=list)
cpdef tuple split(Member member, signature, color, key)

cpdef compact(list ranks)
