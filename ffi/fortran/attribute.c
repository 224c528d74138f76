#include "fortran/attribute.h"

#include <pthread.h>
#include <search.h>
#include <stdlib.h>

#include "glue/closure.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *boxes;

static int compare(const void *left, const void *right) {
    return ((uintptr_t)left > (uintptr_t)right) - ((uintptr_t)left < (uintptr_t)right);
}

/* C may also read a box as an int, which is right on the little-endian machines that mpi-lite runs on. */
void *new_box(MPI_Aint value) {
    MPI_Aint *box = allocate(sizeof value);
    *box = value;
    pthread_mutex_lock(&lock);
    if (!tsearch(box, &boxes, compare)) die("out of memory for an attribute");
    pthread_mutex_unlock(&lock);
    return box;
}

bool is_box(void *attribute) {
    pthread_mutex_lock(&lock);
    bool found = tfind(attribute, &boxes, compare);
    pthread_mutex_unlock(&lock);
    return found;
}

void free_if_box(void *attribute) {
    pthread_mutex_lock(&lock);
    if (tdelete(attribute, &boxes, compare)) free(attribute);
    pthread_mutex_unlock(&lock);
}

MPI_Aint attribute_out(int key, void *attribute) {
    switch (key) {
    case MPI_TAG_UB: case MPI_HOST: case MPI_IO: case MPI_WTIME_IS_GLOBAL: case MPI_APPNUM: case MPI_UNIVERSE_SIZE:
    case MPI_LASTUSEDCODE: case MPI_WIN_DISP_UNIT: case MPI_WIN_CREATE_FLAVOR: case MPI_WIN_MODEL:
        return *(int *)attribute;
    case MPI_WIN_SIZE: return *(MPI_Aint *)attribute;
    }
    return is_box(attribute) ? *(MPI_Aint *)attribute : (MPI_Aint)attribute;
}
