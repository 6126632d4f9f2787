"""The compiled twin of `mpi_mailbox.MpiMailbox`. It calls the library that mpi4py has loaded."""

cimport cython
from cpython.buffer cimport PyBUF_SIMPLE, PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.bytearray cimport PyByteArray_AS_STRING, PyByteArray_FromStringAndSize
from cpython.bytes cimport PyBytes_AS_STRING
from libc.stdint cimport uint32_t, uintptr_t
from libc.string cimport memcpy
from posix.dlfcn cimport RTLD_LAZY, dlopen, dlsym

from pypilot._transport.mailbox cimport Mailbox

import os

from mpi4py import MPI

from pypilot._transport import mpi_mailbox
from pypilot._transport.mailbox import pieces_of


cdef extern from "<dlfcn.h>":
    void *RTLD_DEFAULT


cdef extern from "<sched.h>" nogil:
    int sched_yield()


cdef extern from "mpi_calls.h" nogil:
    ctypedef struct Request:
        pass

    ctypedef struct Mpi:
        bint is_wide
        uintptr_t comm, byte_type
        void *isend
        void *irecv
        void *iprobe
        void *start
        void *test

    Request request_from(Mpi *mpi, uintptr_t handle)
    uintptr_t handle_of(Mpi *mpi, Request request)
    int begin_transfer(Mpi *mpi, void *function, void *bytes, int length, int rank, int tag,
                       Request *request)
    int probe(Mpi *mpi, int rank, int tag, int *found, void *status)
    int start(Mpi *mpi, Request *request)
    int test(Mpi *mpi, Request *request, int *done, void *status)


cdef int TAG = mpi_mailbox.TAG, HEAD_SIZE = mpi_mailbox.HEAD.size, ANY_SOURCE = MPI.ANY_SOURCE
cdef uint32_t SPARE_SIZE = 1024
# Where a send that MPI has begun needs no more help, the last few are held without a test.
cdef Py_ssize_t MOST_HELD = 0 if mpi_mailbox.PATIENCE else 4
# A peer that the scheduler has put on this very core cannot answer until this rank yields.
cdef int POLLS_A_YIELD = 200
_HANDLE_SIZES = {"MPICH": sizeof(int), "Open MPI": sizeof(void *)}


cdef void *bound(void *module, const char *name) noexcept:
    """Search as the loader did for mpi4py: what is preloaded or global, and then what it links."""
    cdef void *function = dlsym(RTLD_DEFAULT, name)
    return function if function != NULL else dlsym(module, name)


cdef Mpi find_library() except *:
    cdef Mpi mpi
    vendor = MPI.get_vendor()[0]
    if {MPI._sizeof(MPI.Comm), MPI._sizeof(MPI.Request)} != {_HANDLE_SIZES.get(vendor)}:
        raise ImportError(f"the compiled code does not know the handles of {vendor}")
    mpi.is_wide = vendor == "Open MPI"
    mpi.comm, mpi.byte_type = 0, MPI.BYTE.handle
    cdef void *module = dlopen(os.fsencode(MPI.__file__), RTLD_LAZY)
    if module == NULL:
        raise ImportError("the compiled code cannot open mpi4py's module")
    mpi.isend, mpi.irecv = bound(module, b"MPI_Isend"), bound(module, b"MPI_Irecv")
    mpi.start, mpi.test = bound(module, b"MPI_Start"), bound(module, b"MPI_Test")
    mpi.iprobe = bound(module, b"MPI_Iprobe")
    if not (mpi.isend and mpi.irecv and mpi.start and mpi.test and mpi.iprobe):
        raise ImportError(f"the compiled code cannot find the functions of {vendor}")
    return mpi


cdef Mpi LIBRARY = find_library()


cdef inline int check(int error) except -1:
    if error:
        raise MPI.Exception(error)
    return 0


cdef int test_often(Mpi *mpi, Request *request, int *done, void *status, int tries) noexcept nogil:
    cdef int error = 0
    while tries and not (done[0] or error):
        if tries % POLLS_A_YIELD == POLLS_A_YIELD // 2:
            sched_yield()
        error = test(mpi, request, done, status)
        tries -= 1
    return error


@cython.final
cdef class _Transfer:
    """Holds a buffer while it moves. A call looks for as long as a patient poll."""

    cdef DirectMailbox mailbox
    cdef Py_buffer view
    cdef Request request
    cdef int is_done

    def __dealloc__(self):
        PyBuffer_Release(&self.view)

    def __call__(self):
        cdef Mpi *mpi = &self.mailbox._mpi
        cdef void *status = self.mailbox._status
        cdef int error, tries = self.mailbox._patient_polls
        with nogil:
            error = test_often(mpi, &self.request, &self.is_done, status, tries)
        check(error)
        return self.is_done != 0


@cython.final
cdef class DirectMailbox(Mailbox):
    cdef Mpi _mpi
    cdef Request _receive
    cdef int _patient_polls
    cdef bint _is_standing, _is_receiving
    cdef object _inbox, _outbox
    cdef bytearray _buffer, _spare
    # The handle and the bytes of each.
    cdef list _held
    cdef void *_status

    def __init__(self, comm, inbox, outbox):
        Mailbox.__init__(self)
        self._mpi = LIBRARY
        self._mpi.comm = comm.handle
        self._inbox, self._outbox = inbox, outbox
        self._buffer, self._held = inbox.buffer, []
        # A poll here takes half as long as one through mpi4py.
        self._patient_polls = 2 * inbox.patient_polls
        self._status = <void *><uintptr_t>MPI._addressof(inbox.status)
        self._is_standing = inbox.standing is not None
        if self._is_standing:
            self._receive = request_from(&self._mpi, inbox.standing.handle)

    cpdef send(self, int rank, long long label, bytes content):
        cdef uint32_t length = HEAD_SIZE + len(content)
        cdef bytearray sent = self._spare
        cdef Request request
        cdef int error, done = 0
        if sent is None or length > len(sent):
            sent = PyByteArray_FromStringAndSize(NULL, max(length, SPARE_SIZE))
        self._spare = None
        cdef char *at = PyByteArray_AS_STRING(sent)
        memcpy(at, &length, sizeof(length))
        memcpy(at + sizeof(length), &label, sizeof(label))
        memcpy(at + HEAD_SIZE, PyBytes_AS_STRING(content), len(content))
        # Another thread inside MPI may hold its lock and need the interpreter's.
        with nogil:
            error = begin_transfer(&self._mpi, self._mpi.isend, at, length, rank, TAG, &request)
            if not error:
                error = test(&self._mpi, &request, &done, self._status)
        check(error)
        if not done and MOST_HELD:
            self._held.append((handle_of(&self._mpi, request), sent))
            if len(self._held) <= MOST_HELD:
                return
            handle, sent = self._held.pop(0)
            request = request_from(&self._mpi, handle)
            with nogil:
                error = test(&self._mpi, &request, &done, self._status)
            check(error)
        if done:
            self._spare = sent
        else:
            self._outbox.finish_soon(MPI.Request.fromhandle(handle_of(&self._mpi, request)), sent)

    def is_sending(self):
        while self._held:
            handle, sent = self._held.pop(0)
            self._outbox.hold(MPI.Request.fromhandle(handle), sent)
        return self._outbox.is_sending()

    cpdef bint poll(self, bint patient) except -1:
        cdef int error = 0, done = 0, tries = self._patient_polls if patient else 1
        cdef char *at = PyByteArray_AS_STRING(self._buffer)
        cdef uint32_t length
        if self.content is not None:
            return True
        if not self.is_open or not (self._is_standing or self._is_receiving or self._probe(tries)):
            return False
        with nogil:
            if not self._is_receiving:
                self._is_receiving = True
                error = start(&self._mpi, &self._receive)
            error = error or test_often(&self._mpi, &self._receive, &done, self._status, tries)
        check(error)
        if done:
            memcpy(&length, at, sizeof(length))
            memcpy(&self.label, at + sizeof(length), sizeof(self.label))
            if not HEAD_SIZE <= <Py_ssize_t>length <= len(self._buffer):
                raise ValueError("a frame is damaged")
            self.content = at[HEAD_SIZE:length]
            self._is_receiving = False
        return done

    def start_bulk(self, buffers, int rank, int tag, bint is_send):
        cdef _Transfer transfer
        cdef Py_buffer *view
        cdef void *begin = self._mpi.isend if is_send else self._mpi.irecv
        cdef int error
        cdef list transfers = []
        for piece in pieces_of(buffers):
            transfer = _Transfer.__new__(_Transfer)
            transfer.mailbox, view = self, &transfer.view
            PyObject_GetBuffer(piece, view, PyBUF_SIMPLE if is_send else PyBUF_WRITABLE)
            transfers.append(transfer)
            with nogil:
                error = begin_transfer(
                    &self._mpi, begin, view.buf, view.len, rank, tag, &transfer.request
                )
            check(error)
        return transfers

    cdef bint _probe(self, int tries) except -1:
        cdef int error = 0, found = 0, source, capacity = len(self._buffer)
        cdef char *at = PyByteArray_AS_STRING(self._buffer)
        with nogil:
            while tries and not (found or error):
                error = probe(&self._mpi, ANY_SOURCE, TAG, &found, self._status)
                tries -= 1
        check(error)
        if found:
            source = self._inbox.status.source
            with nogil:
                error = begin_transfer(
                    &self._mpi, self._mpi.irecv, at, capacity, source, TAG, &self._receive
                )
            self._is_receiving = not check(error)
        return found
