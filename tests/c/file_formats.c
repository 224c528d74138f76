/* Writes one file in each of the common ways, for comparison with another library's. It needs four ranks. */
#include "harness.h"

enum { BYTES = 1 << 20 };

static unsigned char data[BYTES];
static MPI_File file;

static void begin(const char *name, MPI_Offset displacement, MPI_Datatype etype, MPI_Datatype filetype, const char *form) {
    if (file != MPI_FILE_NULL) OK(MPI_File_close(&file));
    OK(MPI_File_open(WORLD, name, MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file));
    if (filetype != etype) MPI_Type_commit(&filetype);
    OK(MPI_File_set_view(file, displacement, etype, filetype, form, MPI_INFO_NULL));
    if (filetype != etype) MPI_Type_free(&filetype);
}

int main(void) {
    MPI_Datatype type, inner;
    MPI_Request request;
    MPI_Status status;
    int count;
    start(MPI_THREAD_SINGLE);
    CHECK(size == 4);
    fill(data, BYTES, rank);
    file = MPI_FILE_NULL;

    int sizes[] = {50, 60, 70}, lens[] = {50, 30, 35}, starts[] = {0, rank / 2 * 30, rank % 2 * 35};
    MPI_Type_create_subarray(3, sizes, lens, starts, MPI_ORDER_C, MPI_DOUBLE, &type);
    begin("subarray", 24, MPI_DOUBLE, type, "native");
    OK(MPI_File_write_all(file, data, 50 * 30 * 35, MPI_DOUBLE, &status));

    int dealt[] = {MPI_DISTRIBUTE_CYCLIC, MPI_DISTRIBUTE_BLOCK}, blocks[] = {3, MPI_DISTRIBUTE_DFLT_DARG};
    MPI_Type_create_darray(4, rank, 2, (int[]){101, 77}, dealt, blocks, (int[]){2, 2}, MPI_ORDER_FORTRAN, MPI_INT, &type);
    MPI_Type_size(type, &count);
    begin("darray", 0, MPI_INT, type, "native");
    OK(MPI_File_iwrite_at_all(file, 0, data, count / 4, MPI_INT, &request));
    OK(MPI_Wait(&request, &status));

    /* Holes in the file and in memory, over bytes that were there before. Beyond the old end of a file, the standard
       leaves holes undefined. */
    MPI_Type_indexed(3, (int[]){1, 3, 2}, (int[]){0, 2, 7}, MPI_SHORT, &inner);
    MPI_Type_create_resized(inner, 0, 90, &type);
    MPI_Type_free(&inner);
    begin("holes", 0, MPI_BYTE, MPI_BYTE, "native");
    OK(MPI_File_write_at(file, rank * 16000, data, 16000, MPI_BYTE, &status));
    begin("holes", rank * 20, MPI_SHORT, type, "native");
    MPI_Type_vector(1000, 2, 5, MPI_SHORT, &inner);
    MPI_Type_commit(&inner);
    OK(MPI_File_write_all_begin(file, data, 1, inner));
    OK(MPI_File_write_all_end(file, data, &status));
    OK(MPI_File_seek(file, 5, MPI_SEEK_CUR));
    OK(MPI_File_write_all(file, data + 1000, 1, inner, &status));
    MPI_Type_free(&inner);

    begin("ordered", 3, MPI_BYTE, MPI_BYTE, "native");
    for (int turn = 0; turn < 3; turn++) OK(MPI_File_write_ordered(file, data, 100 * rank + turn, MPI_BYTE, &status));
    OK(MPI_File_set_size(file, 1500));

    begin("external32", 0, MPI_INT, MPI_INT, "external32");
    OK(MPI_File_write_at_all(file, rank * 500, data, 500, MPI_INT, &status));
    OK(MPI_File_close(&file));
    return finish();
}
