// A deadlock in a method of a template.
#include <mpi.h>

namespace mesh {
template <class T> struct Halo {
    __attribute__((noipa)) T fetch() {
        T value;
        MPI_Recv(&value, sizeof value, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE); // at: receive
        return value;
    }
};
} // namespace mesh

int main() {
    MPI_Init(nullptr, nullptr);
    return mesh::Halo<int>().fetch() + 1;
}
