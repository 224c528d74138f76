/* Attributes across languages.
 *
 * C reads what Fortran set as a pointer to the integer, so the library holds a pointer to a box. Fortran reads
 * what C set as an address, so the boxes are listed to tell the two apart.
 */
#pragma once
#include <mpi.h>
#include <stdbool.h>

/* The delete callback of a key that Fortran made frees it. Under a key that C made, it stays. */
void *new_box(MPI_Aint value);
bool is_box(void *attribute);
void free_if_box(void *attribute);

/* What Fortran reads of the attribute with this key. */
MPI_Aint attribute_out(int key, void *attribute);
