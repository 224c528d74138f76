/* How an adapter, which the library calls, finds the program's own callback. */
#pragma once
#include <stddef.h>

/* Any function. It is cast back to its type before it is called. */
typedef void (*Function)(void);

/* For callbacks that come with a state. The functions are in the order of the call's parameters. */
typedef struct {
    Function functions[3];
    void *state;
} Closure;

/* A copy for the adapter to free. */
Closure *new_closure(Closure closure);
/* A copy that is never freed. Equal closures share one. */
Closure *lasting_closure(Closure closure);

/* For callbacks with no state: a function that calls `adapter(function, ...)` with its first four arguments,
 * which are pointers. It is null if `function` is. */
Function trampoline(Function adapter, Function function);

/* It does not fail: the process ends instead. */
void *allocate(size_t bytes);
_Noreturn void die(const char *cause);
