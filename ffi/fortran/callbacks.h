/* The adapters that the library calls, and that call a Fortran program's callbacks. */
#pragma once
#include "fortran/attribute.h"
#include "fortran/convert.h"

/* Whether it is MPI_CONVERSION_FN_NULL. */
bool is_null(Function function);

/* Fortran passes everything by address. */
typedef void *By;
#define CALLBACK(at, ...) ((void (*)(__VA_ARGS__))((Closure *)closure)->functions[at])
#define STATE (((Closure *)closure)->state)

static void User_function_adapter(Function function, void *in, void *inout, void *count, MPI_Datatype *datatype) {
    ((void (*)(By, By, By, By))function)(in, inout, count, &(MPI_Fint){Datatype_out(*datatype)});
}
#define User_function_c_adapter User_function_adapter

#define ERRHANDLER_ADAPTER(kind)                                                                       \
    static void kind##_errhandler_function_adapter(Function function, MPI_##kind *object, int *code) { \
        ((void (*)(By, By))function)(&(MPI_Fint){kind##_out(*object)}, code);                          \
    }
ERRHANDLER_ADAPTER(Comm) ERRHANDLER_ADAPTER(File) ERRHANDLER_ADAPTER(Session) ERRHANDLER_ADAPTER(Win)

/* `Integer` is the type of the value and of the state. An unchanged copy of C's pointer stays that pointer. */
#define ATTRIBUTE_ADAPTERS(copier, deleter, kind, Integer)                                                        \
    static int copier(MPI_##kind from, int key, void *closure, void *attribute, void *copy, int *copied) {        \
        Integer value = attribute_out(key, attribute), result = 0;                                                \
        MPI_Fint code = MPI_SUCCESS;                                                                              \
        CALLBACK(0, By, By, By, By, By, By, By)(&(MPI_Fint){kind##_out(from)}, &key, &(Integer){(intptr_t)STATE}, \
                                                &(Integer){value}, &result, copied, &code);                       \
        if (!code && *copied) *(void **)copy = result == value && !is_box(attribute) ? attribute : new_box(result); \
        return code;                                                                                              \
    }                                                                                                             \
    static int deleter(MPI_##kind from, int key, void *attribute, void *closure) {                                \
        MPI_Fint code = MPI_SUCCESS;                                                                              \
        CALLBACK(1, By, By, By, By, By)(&(MPI_Fint){kind##_out(from)}, &key, &(Integer){attribute_out(key, attribute)}, \
                                        &(Integer){(intptr_t)STATE}, &code);                                      \
        if (!code) free_if_box(attribute);                                                                        \
        return code;                                                                                              \
    }
ATTRIBUTE_ADAPTERS(Copy_function_adapter, Delete_function_adapter, Comm, MPI_Fint)
ATTRIBUTE_ADAPTERS(Comm_copy_attr_function_adapter, Comm_delete_attr_function_adapter, Comm, MPI_Aint)
ATTRIBUTE_ADAPTERS(Type_copy_attr_function_adapter, Type_delete_attr_function_adapter, Datatype, MPI_Aint)
ATTRIBUTE_ADAPTERS(Win_copy_attr_function_adapter, Win_delete_attr_function_adapter, Win, MPI_Aint)

static int Grequest_query_function_adapter(void *closure, MPI_Status *status) {
    MPI_Fint code = MPI_SUCCESS;
    CALLBACK(0, By, By, By)(STATE, status, &code);
    return code;
}

static int Grequest_free_function_adapter(void *closure) {
    MPI_Fint code = MPI_SUCCESS;
    CALLBACK(1, By, By)(STATE, &code);
    free(closure);
    return code;
}

static int Grequest_cancel_function_adapter(void *closure, int is_complete) {
    MPI_Fint code = MPI_SUCCESS;
    CALLBACK(2, By, By, By)(STATE, &is_complete, &code);
    return code;
}

#define CONVERSION_ADAPTER(name, at, Count)                                                                       \
    static int name(void *memory, MPI_Datatype datatype, Count count, void *file, MPI_Offset position,            \
                    void *closure) {                                                                              \
        MPI_Fint code = MPI_SUCCESS;                                                                              \
        CALLBACK(at, By, By, By, By, By, By, By)(memory, &(MPI_Fint){Datatype_out(datatype)}, &count, file,       \
                                                 &position, &(MPI_Aint){(intptr_t)STATE}, &code);                 \
        return code;                                                                                              \
    }
CONVERSION_ADAPTER(read_Datarep_conversion_function_adapter, 0, int)
CONVERSION_ADAPTER(write_Datarep_conversion_function_adapter, 1, int)
CONVERSION_ADAPTER(read_Datarep_conversion_function_c_adapter, 0, MPI_Count)
CONVERSION_ADAPTER(write_Datarep_conversion_function_c_adapter, 1, MPI_Count)

static int Datarep_extent_function_adapter(MPI_Datatype datatype, MPI_Aint *extent, void *closure) {
    MPI_Fint code = MPI_SUCCESS;
    CALLBACK(2, By, By, By, By)(&(MPI_Fint){Datatype_out(datatype)}, extent, &(MPI_Aint){(intptr_t)STATE}, &code);
    return code;
}
