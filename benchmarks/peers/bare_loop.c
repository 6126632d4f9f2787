/* Round trips of one int with no checks and no Python: the limit for a library over MPI. */

#include <mpi.h>

static void finish(MPI_Request *request) {
    for (int done = 0; !done;)
        MPI_Test(request, &done, MPI_STATUS_IGNORE);
}

int round_trips(int rounds, MPI_Comm *comm) {
    int rank, sent = 7, received = 0;
    MPI_Request receive, send;
    MPI_Comm_rank(*comm, &rank);
    MPI_Recv_init(&received, 1, MPI_INT, MPI_ANY_SOURCE, 1, *comm, &receive);
    while (rounds--) {
        MPI_Start(&receive);
        if (rank) {
            finish(&receive);
            sent = received;
        }
        MPI_Isend(&sent, 1, MPI_INT, 1 - rank, 1, *comm, &send);
        finish(&send);
        if (!rank)
            finish(&receive);
    }
    MPI_Request_free(&receive);
    return received;
}
