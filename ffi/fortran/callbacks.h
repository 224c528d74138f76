/* The adapters that the library calls, and that call a Fortran program's callbacks. */
#pragma once
#include "fortran/attribute.h"
#include "fortran/convert.h"
#include "glue/callbacks.h"

/* Fortran passes everything by address. */
typedef void *Ref;

#define ERRHANDLER_ADAPTER(kind)                                                                       \
    static void kind##_errhandler_function_adapter(Function function, MPI_##kind *object, int *code) { \
        ((void (*)(Ref, Ref))function)(&(MPI_Fint){kind##_out(*object)}, code);                        \
    }
ERRHANDLER_ADAPTER(Comm) ERRHANDLER_ADAPTER(File) ERRHANDLER_ADAPTER(Win)

/* `Integer` is the type of the value and of the state. An unchanged copy of C's pointer stays that pointer. */
#define ATTRIBUTE_ADAPTERS(copier, deleter, kind, Integer)                                                          \
    static int copier(MPI_##kind from, int key, void *closure, void *attribute, void *copy, int *copied) {          \
        Integer value = attribute_out(key, attribute), state = (intptr_t)STATE, result = 0;                         \
        MPI_Fint object = kind##_out(from), code = MPI_SUCCESS;                                                     \
        CALLBACK(void, 0, Ref, Ref, Ref, Ref, Ref, Ref, Ref)(&object, &key, &state, &(Integer){value}, &result,     \
                                                             copied, &code);                                        \
        if (!code && *copied) *(void **)copy = result == value && !is_box(attribute) ? attribute : new_box(result); \
        return code;                                                                                                \
    }                                                                                                               \
    static int deleter(MPI_##kind from, int key, void *attribute, void *closure) {                                  \
        Integer value = attribute_out(key, attribute), state = (intptr_t)STATE;                                     \
        MPI_Fint object = kind##_out(from), code = MPI_SUCCESS;                                                     \
        CALLBACK(void, 1, Ref, Ref, Ref, Ref, Ref)(&object, &key, &value, &state, &code);                           \
        if (!code) free_if_box(attribute);                                                                          \
        return code;                                                                                                \
    }
ATTRIBUTE_ADAPTERS(Copy_function_adapter, Delete_function_adapter, Comm, MPI_Fint)
ATTRIBUTE_ADAPTERS(Comm_copy_attr_function_adapter, Comm_delete_attr_function_adapter, Comm, MPI_Aint)
ATTRIBUTE_ADAPTERS(Type_copy_attr_function_adapter, Type_delete_attr_function_adapter, Datatype, MPI_Aint)
ATTRIBUTE_ADAPTERS(Win_copy_attr_function_adapter, Win_delete_attr_function_adapter, Win, MPI_Aint)

static int Grequest_query_function_adapter(void *closure, MPI_Status *status) {
    MPI_Fint code = MPI_SUCCESS;
    CALLBACK(void, 0, Ref, Ref, Ref)(STATE, status, &code);
    return code;
}

static int Grequest_free_function_adapter(void *closure) {
    MPI_Fint code = MPI_SUCCESS;
    CALLBACK(void, 1, Ref, Ref)(STATE, &code);
    free(closure);
    return code;
}

static int Grequest_cancel_function_adapter(void *closure, int is_complete) {
    MPI_Fint code = MPI_SUCCESS;
    CALLBACK(void, 2, Ref, Ref, Ref)(STATE, &is_complete, &code);
    return code;
}
