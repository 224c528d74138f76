/* The C side of use_mpi.F90. */
#include <mpi.h>

static int target = 5;

MPI_Aint c_reads(MPI_Fint comm, int key) {
    MPI_Aint *value;
    int found;
    MPI_Comm_get_attr(MPI_Comm_f2c(comm), key, &value, &found);
    return found ? *value : -1;
}

MPI_Aint c_sets(MPI_Fint comm, int key) {
    MPI_Comm_set_attr(MPI_Comm_f2c(comm), key, &target);
    return (MPI_Aint)&target;
}

/* Completes the request, and gives the message's count. */
int c_waits(MPI_Fint request, MPI_Fint *status) {
    MPI_Request handle = MPI_Request_f2c(request);
    MPI_Status ours, again;
    int count;
    MPI_Wait(&handle, &ours);
    if (status == MPI_F_STATUS_IGNORE) return -1;
    MPI_Status_c2f(&ours, status);
    MPI_Status_f2c(status, &again);
    MPI_Get_count(&again, MPI_INTEGER, &count);
    return count;
}

MPI_Offset c_measures(MPI_Fint file) {
    MPI_Offset bytes;
    MPI_File_get_size(MPI_File_f2c(file), &bytes);
    return MPI_File_c2f(MPI_File_f2c(file)) == file ? bytes : -1;
}
