"""The part of the watch that compares the ranks. It never loads MPI."""
