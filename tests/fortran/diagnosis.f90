! A deadlock in a module's procedure.
module halo
    use mpi_f08
    implicit none
contains
    subroutine fetch(value)
        integer, intent(out) :: value
        call MPI_Recv(value, 1, MPI_INTEGER, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE) ! at: receive
        value = value + 1
    end subroutine
end module

program solver
    use halo
    implicit none
    integer :: value
    call MPI_Init()
    if (command_argument_count() == 0) call fetch(value) ! at: main
    call MPI_Barrier(MPI_COMM_WORLD) ! at: barrier
    call MPI_Finalize()
end program
