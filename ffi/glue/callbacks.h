/* What the adapters for Fortran and for MPICH's ABI share. The includer defines Datatype_out. */
#pragma once
#include "glue/closure.h"

/* In an adapter with a parameter `closure`: its function number `at`, with that result and those parameters. */
#define CALLBACK(Result, at, ...) ((Result(*)(__VA_ARGS__))((Closure *)closure)->functions[at])
#define STATE (((Closure *)closure)->state)

/* Both kinds of program take a pointer to the datatype's integer. */
static void User_function_adapter(Function function, void *in, void *inout, void *count, MPI_Datatype *datatype) {
    ((void (*)(void *, void *, void *, int *))function)(in, inout, count, &(int){Datatype_out(*datatype)});
}
#define User_function_c_adapter User_function_adapter
