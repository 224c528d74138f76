/* The adapters that the library calls, and that call the callbacks of a program for MPICH's ABI. */
#pragma once
#include "mpich/translate.h"
/* After translate.h, whose conversions it uses. */
#include "glue/callbacks.h"

/* A handler may change the code that the call returns. */
#define ERRHANDLER_ADAPTER(kind, type)                                                                 \
    static void kind##_errhandler_function_adapter(Function function, MPI_##kind *object, int *code) { \
        int theirs = error_out(*code);                                                                 \
        ((void (*)(type *, int *, ...))function)(&(type){kind##_out(*object)}, &theirs);               \
        *code = error_in(theirs);                                                                      \
    }
ERRHANDLER_ADAPTER(Comm, int)
ERRHANDLER_ADAPTER(File, intptr_t)
ERRHANDLER_ADAPTER(Win, int)

#define ATTRIBUTE_ADAPTERS(name, kind)                                                                             \
    static int name##_copy_attr_function_adapter(MPI_##kind from, int key, void *closure, void *value, void *copy, \
                                                 int *copied) {                                                    \
        return error_in(CALLBACK(int, 0, int, int, void *, void *, void *, int *)(kind##_out(from), key, STATE,    \
                                                                                  value, copy, copied));           \
    }                                                                                                              \
    static int name##_delete_attr_function_adapter(MPI_##kind from, int key, void *value, void *closure) {         \
        return error_in(CALLBACK(int, 1, int, int, void *, void *)(kind##_out(from), key, value, STATE));          \
    }
ATTRIBUTE_ADAPTERS(Comm, Comm)
ATTRIBUTE_ADAPTERS(Type, Datatype)
ATTRIBUTE_ADAPTERS(Win, Win)
#define Copy_function_adapter Comm_copy_attr_function_adapter
#define Delete_function_adapter Comm_delete_attr_function_adapter

static int Grequest_query_function_adapter(void *closure, MPI_Status *status) {
    MpichStatus theirs = {.source = MPICH_ANY_SOURCE, .tag = MPICH_ANY_TAG};
    int code = CALLBACK(int, 0, void *, MpichStatus *)(STATE, &theirs);
    status_in(&theirs, (Status *)status);
    status->MPI_SOURCE = rank_in(theirs.source);
    status->MPI_TAG = tag_in(theirs.tag);
    return error_in(code);
}

/* It frees the closure first, since the callback may throw. */
static int Grequest_free_function_adapter(void *kept) {
    Closure last = *(Closure *)kept, *closure = &last;
    free(kept);
    return last.functions[1] ? error_in(CALLBACK(int, 1, void *)(STATE)) : MPI_SUCCESS;
}

static int Grequest_cancel_function_adapter(void *closure, int is_complete) {
    return error_in(CALLBACK(int, 2, void *, int)(STATE, is_complete));
}
