from pypilot._watch.rank.records cimport Method
from pypilot._watch.rank.requests cimport Requests
from pypilot._watch.rank.tracker cimport Tracker

cdef sending(Tracker tracker, Method method)
cdef receiving(Tracker tracker, Method method)
cdef probing(Tracker tracker, Method method)
cdef exchanging(Tracker tracker, Method method)
cdef on_buffers(Tracker tracker, Method method)
cdef on_objects(Tracker tracker, Method method)
cdef finishing(Requests waits, Method method)

cpdef wrapper_for(Tracker tracker, Requests waits, Method method)
