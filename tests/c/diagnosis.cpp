// A deadlock in a method of a template.
#include <mpi.h>
#include <new>

// Neither `core` nor `std` in a name makes the function a library's.
namespace core {
template <class T> struct Halo {
    __attribute__((noipa)) T fetch(int, std::nothrow_t) {
        T value;
        MPI_Recv(&value, sizeof value, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE); // at: receive
        return value;
    }
};
} // namespace core

int main() {
    MPI_Init(nullptr, nullptr);
    return core::Halo<int>().fetch(0, std::nothrow) + 1;
}
