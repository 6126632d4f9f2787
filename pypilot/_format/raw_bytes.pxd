cpdef bytes cut(bytes content, Py_ssize_t start, Py_ssize_t stop)
cpdef bytes joined(bytes first, bytes second, bytes third)
cpdef bytes packed_count(unsigned long long count)
cpdef unsigned long long count_in(bytes packed) except? 0xFFFF
cpdef Py_ssize_t number_at(bytes content, Py_ssize_t at, int width) except -1
cpdef utf8_of(str text)
cpdef bytes joined_items(bytes opening, list items)
cpdef list items_in(bytes content, Py_ssize_t at)
cpdef bytes with_items(bytes opening, object array, Py_ssize_t most)
cpdef fill_items(object array, bytes content, Py_ssize_t start)
cpdef copy_bytes(object target, object source)
