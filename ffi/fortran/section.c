#include "fortran/section.h"

#include <pthread.h>
#include <stdio.h>

/* Fortran's 15, and one for the items within a run. */
enum { MOST_AXES = 16 };

/* A section as runs of bytes. Axis 0 is the run itself, and strides are in bytes. */
typedef struct {
    char *base;
    int axes;
    ptrdiff_t extent[MOST_AXES], stride[MOST_AXES];
} Shape;

struct Copy {
    Copy *next;
    Shape shape;
    Usage usage;
    MPI_Fint request;
    /* Between take_copies and settle: the index of the request in the call's array. */
    int index;
    /* Whether the operation has started, and has not yet been found complete. */
    bool is_active;
    max_align_t data[];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
Copy *pending_copies;

/* It has one axis if the section is contiguous or empty. */
static Shape shape_of(const Descriptor *buffer) {
    Shape shape = {buffer->base, 1, {buffer->element_len}, {1}};
    ptrdiff_t span = buffer->span ? buffer->span : (ptrdiff_t)buffer->element_len;
    for (int at = 0; at < buffer->rank; at++) {
        ptrdiff_t extent = buffer->dimensions[at].upper - buffer->dimensions[at].lower + 1;
        ptrdiff_t stride = buffer->dimensions[at].stride * span;
        int last = shape.axes - 1;
        if (extent <= 0 || !buffer->element_len) return (Shape){buffer->base, 1, {0}, {1}};
        if (extent == 1 || stride == shape.extent[last] * shape.stride[last]) shape.extent[last] *= extent;
        else shape.extent[shape.axes] = extent, shape.stride[shape.axes++] = stride;
    }
    return shape;
}

static ptrdiff_t volume(const Shape *shape) {
    ptrdiff_t product = 1;
    for (int axis = 0; axis < shape->axes; axis++) product *= shape->extent[axis];
    return product;
}

/* Moves the part of the section at `part` to or from `packed`, and gives the end of that in `packed`. */
static char *move(const Shape *shape, int axis, char *part, char *packed, bool is_packing) {
    if (axis == 0) {
        memcpy(is_packing ? packed : part, is_packing ? part : packed, shape->extent[0]);
        return packed + shape->extent[0];
    }
    for (ptrdiff_t at = 0; at < shape->extent[axis]; at++)
        packed = move(shape, axis - 1, part + at * shape->stride[axis], packed, is_packing);
    return packed;
}

/* Also for a receive, so that the elements which it does not reach keep their values. */
static void copy_in(Copy *copy) {
    move(&copy->shape, copy->shape.axes - 1, copy->shape.base, (char *)copy->data, true);
    copy->is_active = true;
}

static void copy_out(Copy *copy) {
    if (copy->is_active && copy->usage == WRITTEN)
        move(&copy->shape, copy->shape.axes - 1, copy->shape.base, (char *)copy->data, false);
    copy->is_active = false;
}

void *copy_section(Sections *sections, const Descriptor *buffer, Usage usage) {
    Shape shape = shape_of(buffer);
    if (shape.axes == 1) return buffer->base;
    Copy *copy = allocate(sizeof(Copy) + volume(&shape));
    *copy = (Copy){.next = sections->copies, .shape = shape, .usage = usage};
    copy_in(sections->copies = copy);
    return copy->data;
}

/* The first `count` items of a shape whose axis 0 counts items: some whole slices, some whole rows of the next
 * slice, and so on. */
static MPI_Datatype first_items(const Shape *shape, MPI_Count count, MPI_Datatype item) {
    MPI_Datatype whole[MOST_AXES] = {item}, parts[MOST_AXES], all;
    MPI_Count items[MOST_AXES] = {1}, ones[MOST_AXES], offsets[MOST_AXES], offset = 0;
    for (int axis = 1; axis < shape->axes; axis++) {
        items[axis] = items[axis - 1] * shape->extent[axis - 1];
        PMPI_Type_create_hvector_c(shape->extent[axis - 1], 1, shape->stride[axis - 1], whole[axis - 1], &whole[axis]);
    }
    int used = 0;
    for (int axis = shape->axes - 1; axis >= 0; count %= items[axis--]) {
        if (count < items[axis]) continue;
        PMPI_Type_create_hvector_c(count / items[axis], 1, shape->stride[axis], whole[axis], &parts[used]);
        ones[used] = 1, offsets[used++] = offset;
        offset += count / items[axis] * shape->stride[axis];
    }
    PMPI_Type_create_struct_c(used, ones, offsets, parts, &all);
    PMPI_Type_commit(&all);
    while (used) PMPI_Type_free(&parts[--used]);
    for (int axis = 1; axis < shape->axes; axis++) PMPI_Type_free(&whole[axis]);
    return all;
}

/* The library then refuses the count, on the right object and under the call's name. */
static Block refuse(Block block, const char *cause) {
    fprintf(stderr, "mpi-lite: %s\n", cause);
    return (Block){block.address, -1, block.datatype};
}

Block describe_section(Sections *sections, const Descriptor *buffer, Block block, Usage usage) {
    Shape shape = shape_of(buffer);
    MPI_Datatype item = Datatype_in(block.datatype);
    MPI_Aint lower, extent, true_lower, true_extent;
    if (shape.axes == 1 || block.count <= 0 || item == MPI_DATATYPE_NULL || PMPI_Type_get_extent(item, &lower, &extent))
        return block;
    PMPI_Type_get_true_extent(item, &true_lower, &true_extent);
    if (extent <= 0 || shape.extent[0] % extent || true_lower < 0 || true_lower + true_extent > extent) {
        if (usage == UNCOPIED) return refuse(block, "in this call, no item of the datatype may span a gap of the array section");
        return (Block){copy_section(sections, buffer, usage), block.count, block.datatype};
    }
    shape.extent[0] /= extent, shape.stride[0] = extent;
    if (block.count > volume(&shape)) return refuse(block, "the count is more than the array section holds");
    MPI_Datatype made = sections->datatypes[sections->datatype_count++] = first_items(&shape, block.count, item);
    return (Block){block.address, 1, Datatype_out(made)};
}

static void keep(Copy *copy) {
    pthread_mutex_lock(&lock);
    copy->next = pending_copies;
    __atomic_store_n(&pending_copies, copy, __ATOMIC_RELAXED);
    pthread_mutex_unlock(&lock);
}

static bool is_complete(MPI_Fint request) {
    int flag = 1;
    PMPI_Request_get_status(Request_in(request), &flag, MPI_STATUS_IGNORE);
    return flag;
}

#define EACH_COPY(list) for (Copy *copy = list, *next; copy && (next = copy->next, true); copy = next)

void release_sections(Sections *sections, const MPI_Fint *request, bool is_persistent) {
    while (sections->datatype_count) PMPI_Type_free(&sections->datatypes[--sections->datatype_count]);
    if (!sections->copies) return;
    /* Operations that are complete at once may share one handle, so they cannot own anything. */
    bool is_over = !request || (!is_persistent && is_complete(*request));
    EACH_COPY(sections->copies) {
        if (is_over) copy_out(copy), free(copy);
        else copy->request = *request, copy->is_active = !is_persistent, keep(copy);
    }
}

Copy *find_copies(const MPI_Fint requests[], int count) {
    Copy *found = NULL;
    pthread_mutex_lock(&lock);
    for (Copy **link = &pending_copies, *copy; (copy = *link);) {
        copy->index = 0;
        while (copy->index < count && requests[copy->index] != copy->request) copy->index++;
        if (copy->index >= count) {
            link = &copy->next;
            continue;
        }
        __atomic_store_n(link, copy->next, __ATOMIC_RELAXED);
        copy->next = found, found = copy;
    }
    pthread_mutex_unlock(&lock);
    return found;
}

void refill(Copy *copies) {
    EACH_COPY(copies) {
        if (!copy->is_active) copy_in(copy);
        keep(copy);
    }
}

/* Nothing will tell when an operation that is still going ends, so its copy is never freed. */
void abandon(Copy *copies) {
    EACH_COPY(copies) {
        if (!copy->is_active || is_complete(copy->request)) copy_out(copy), free(copy);
        else if (copy->usage == WRITTEN) die("MPI_Request_free: this receive goes into a copy of an array section, so it must be waited for");
    }
}

void settle(Copy *copies, const MPI_Fint requests[]) {
    EACH_COPY(copies) {
        bool is_freed = Request_in(requests[copy->index]) == MPI_REQUEST_NULL;
        if (is_freed || is_complete(copy->request)) copy_out(copy);
        if (is_freed) free(copy);
        else keep(copy);
    }
}
