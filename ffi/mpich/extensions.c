/* MPICH's extensions. Libraries link to them for features that few runs use, so they must exist. */
#include <stdio.h>

#include "mpich/translate.h"

static int refuse(const char *name) {
    fprintf(stderr, "mpi-lite: %s is an extension of MPICH, which mpi-lite does not have\n", name);
    standard.Comm_call_errhandler(MPI_COMM_WORLD, MPI_ERR_UNSUPPORTED_OPERATION);
    return MPICH_ERR_UNSUPPORTED_OPERATION;
}

#define EXPORT_EXTENSION(function, name) \
    EXPORT_AS(function, MPIX_##name);    \
    EXPORT_AS(function, PMPIX_##name)

#define REFUSED(name)                                              \
    static int refuse_##name(void) { return refuse("MPIX_" #name); } \
    EXPORT_EXTENSION(refuse_##name, name);

REFUSED(Allreduce_enqueue) REFUSED(Allreduce_enqueue_c) REFUSED(Async_get_state) REFUSED(Async_spawn)
REFUSED(Async_start) REFUSED(Comm_agree) REFUSED(Comm_create_errhandler_x) REFUSED(Comm_failure_ack)
REFUSED(Comm_failure_get_acked) REFUSED(Comm_get_failed) REFUSED(Comm_get_stream) REFUSED(Comm_revoke)
REFUSED(Comm_shrink) REFUSED(Comm_test_threadcomm) REFUSED(File_create_errhandler_x)
REFUSED(Grequest_class_allocate) REFUSED(Grequest_class_create) REFUSED(Grequest_start) REFUSED(Info_set_hex)
REFUSED(Irecv_enqueue) REFUSED(Irecv_enqueue_c) REFUSED(Isend_enqueue) REFUSED(Isend_enqueue_c) REFUSED(Op_create_x)
REFUSED(Recv_enqueue) REFUSED(Recv_enqueue_c) REFUSED(Request_is_complete) REFUSED(Send_enqueue)
REFUSED(Send_enqueue_c) REFUSED(Session_create_errhandler_x) REFUSED(Start_progress_thread)
REFUSED(Stop_progress_thread) REFUSED(Stream_comm_create) REFUSED(Stream_comm_create_multiplex)
REFUSED(Stream_create) REFUSED(Stream_free) REFUSED(Stream_irecv) REFUSED(Stream_irecv_c) REFUSED(Stream_isend)
REFUSED(Stream_isend_c) REFUSED(Stream_progress) REFUSED(Stream_recv) REFUSED(Stream_recv_c) REFUSED(Stream_send)
REFUSED(Stream_send_c) REFUSED(Threadcomm_finish) REFUSED(Threadcomm_free) REFUSED(Threadcomm_init)
REFUSED(Threadcomm_start) REFUSED(Type_iov) REFUSED(Type_iov_len) REFUSED(Wait_enqueue) REFUSED(Waitall_enqueue)
REFUSED(Win_create_errhandler_x)

/* MPICH's C++ bindings link to these, for their callbacks. */
#define INTERNAL(name)                                       \
    static int refuse_##name(void) { return refuse(#name); } \
    EXPORT_AS(refuse_##name, name);

INTERNAL(MPII_Keyval_set_proxy) INTERNAL(MPII_Op_set_cxx) INTERNAL(MPII_Errhandler_set_cxx) INTERNAL(MPIR_Err_create_code)

/* A program asks these so that it can do without. */
static int no_gpu(void) {
    return 0;
}
EXPORT_EXTENSION(no_gpu, Query_cuda_support);
EXPORT_EXTENSION(no_gpu, Query_hip_support);
EXPORT_EXTENSION(no_gpu, Query_ze_support);

static int no_such_gpu(int kind, int *is_supported) {
    (void)kind;
    *is_supported = 0;
    return MPICH_SUCCESS;
}
EXPORT_EXTENSION(no_such_gpu, GPU_query_support);
