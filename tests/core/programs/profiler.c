/* Counts the calls of MPI_Isend, as a PMPI profiler does. Each argument fits a word in any MPI. */

#include <dlfcn.h>
#include <stdint.h>

typedef int (*Isend)(intptr_t, intptr_t, intptr_t, intptr_t, intptr_t, intptr_t, intptr_t);

int sends;
/* The program sets this to the path of mpi4py's module. */
char module[4096];

int MPI_Isend(intptr_t a, intptr_t b, intptr_t c, intptr_t d, intptr_t e, intptr_t f, intptr_t g) {
    sends++;
    return ((Isend)dlsym(dlopen(module, RTLD_LAZY), "PMPI_Isend"))(a, b, c, d, e, f, g);
}
