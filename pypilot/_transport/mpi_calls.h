/* Calls MPI's C functions through their addresses, so that no MPI is needed to build this.

   A handle is an int in MPICH's family and a pointer in Open MPI. Each call is spelt for both. */

#include <stdint.h>

typedef union {
    int narrow;
    void *wide;
} Request;

typedef struct {
    int is_wide;
    uintptr_t comm, byte_type;
    void *isend, *irecv, *iprobe, *start, *test;
} Mpi;

static inline Request request_from(const Mpi *mpi, uintptr_t handle) {
    Request request = {0};
    if (mpi->is_wide)
        request.wide = (void *)handle;
    else
        request.narrow = (int)handle;
    return request;
}

static inline uintptr_t handle_of(const Mpi *mpi, Request request) {
    return mpi->is_wide ? (uintptr_t)request.wide : (unsigned)request.narrow;
}

/* `function` is MPI_Isend or MPI_Irecv, which take the same arguments. */
static inline int begin_transfer(const Mpi *mpi, void *function, void *bytes, int length, int rank,
                                 int tag, Request *request) {
    if (mpi->is_wide)
        return ((int (*)(void *, int, void *, int, int, void *, void *))function)(
            bytes, length, (void *)mpi->byte_type, rank, tag, (void *)mpi->comm, request);
    return ((int (*)(void *, int, int, int, int, int, void *))function)(
        bytes, length, (int)mpi->byte_type, rank, tag, (int)mpi->comm, request);
}

static inline int probe(const Mpi *mpi, int rank, int tag, int *found, void *status) {
    if (mpi->is_wide)
        return ((int (*)(int, int, void *, int *, void *))mpi->iprobe)(
            rank, tag, (void *)mpi->comm, found, status);
    return ((int (*)(int, int, int, int *, void *))mpi->iprobe)(
        rank, tag, (int)mpi->comm, found, status);
}

static inline int start(const Mpi *mpi, Request *request) {
    return ((int (*)(void *))mpi->start)(request);
}

static inline int test(const Mpi *mpi, Request *request, int *done, void *status) {
    return ((int (*)(void *, int *, void *))mpi->test)(request, done, status);
}
