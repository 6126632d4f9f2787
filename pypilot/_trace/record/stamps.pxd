cpdef stamp_begin(object window, Py_ssize_t offset, bytes preview, unsigned int site)
cpdef stamp_numbers(object window, Py_ssize_t offset, bytes codes, tuple values, unsigned int site)
cpdef stamp_end(object window, Py_ssize_t offset, int outcome, long long size)
