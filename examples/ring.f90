! Passes a token around all ranks. Each one adds its rank to it.
program ring
  use mpi_f08
  implicit none
  integer :: rank, ranks, token

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks)
  token = 0
  if (rank > 0) call MPI_Recv(token, 1, MPI_INTEGER, rank - 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE)
  call MPI_Send(token + rank, 1, MPI_INTEGER, mod(rank + 1, ranks), 0, MPI_COMM_WORLD)
  if (rank == 0) then
    call MPI_Recv(token, 1, MPI_INTEGER, ranks - 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE)
    print '(a, i0, a, i0)', 'the token went around ', ranks, ' ranks and came back as ', token
  end if
  call MPI_Finalize()
end program
