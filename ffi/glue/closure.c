#include "glue/closure.h"

#include <pthread.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

void die(const char *cause) {
    fprintf(stderr, "mpi-lite: %s\n", cause);
    fflush(NULL);
    _Exit(1);
}

void *allocate(size_t bytes) {
    void *memory = malloc(bytes);
    if (!memory) die("out of memory while converting the arguments of an MPI call");
    return memory;
}

Closure *new_closure(Closure closure) {
    return memcpy(allocate(sizeof closure), &closure, sizeof closure);
}

static int compare(const void *left, const void *right) {
    return memcmp(left, right, sizeof(Closure));
}

Closure *lasting_closure(Closure closure) {
    static void *all;
    Closure *fresh = new_closure(closure);
    pthread_mutex_lock(&lock);
    Closure **node = tsearch(fresh, &all, compare), *kept = node ? *node : fresh;
    pthread_mutex_unlock(&lock);
    if (kept != fresh) free(fresh);
    return kept;
}

/* C cannot make a function at run time, so there is a stock of them. Each distinct callback takes one for good. */
enum { TRAMPOLINES = 512 };
static struct {
    Function adapter, function;
} targets[TRAMPOLINES];

static __attribute__((noinline)) void jump(void *a, void *b, void *c, void *d, int at) {
    ((void (*)(Function, void *, void *, void *, void *))targets[at].adapter)(targets[at].function, a, b, c, d);
}

/* The numbers from 0000 to 0777, in octal. */
#define EIGHT(X, n) X(n##0) X(n##1) X(n##2) X(n##3) X(n##4) X(n##5) X(n##6) X(n##7)
#define SIXTY_FOUR(X, n) \
    EIGHT(X, n##0) EIGHT(X, n##1) EIGHT(X, n##2) EIGHT(X, n##3) EIGHT(X, n##4) EIGHT(X, n##5) EIGHT(X, n##6) EIGHT(X, n##7)
#define EACH_TRAMPOLINE(X)                                                  \
    SIXTY_FOUR(X, 00) SIXTY_FOUR(X, 01) SIXTY_FOUR(X, 02) SIXTY_FOUR(X, 03) \
    SIXTY_FOUR(X, 04) SIXTY_FOUR(X, 05) SIXTY_FOUR(X, 06) SIXTY_FOUR(X, 07)

#define DEFINE(n) \
    static void trampoline_##n(void *a, void *b, void *c, void *d) { jump(a, b, c, d, n); }
EACH_TRAMPOLINE(DEFINE)

Function trampoline(Function adapter, Function function) {
#define NAME(n) (Function)trampoline_##n,
    static const Function stock[TRAMPOLINES] = {EACH_TRAMPOLINE(NAME)};
    if (!function) return NULL;
    pthread_mutex_lock(&lock);
    int at = 0;
    while (targets[at].function && (targets[at].function != function || targets[at].adapter != adapter))
        if (++at == TRAMPOLINES) die("a program in Fortran or for MPICH's ABI can use only 512 distinct functions as operations and error handlers");
    if (!targets[at].function) targets[at].adapter = adapter, targets[at].function = function;
    pthread_mutex_unlock(&lock);
    return stock[at];
}
