c     mpif.h in fixed form, with the calls and types of MPI-1.
      program legacy
      implicit none
      include 'mpif.h'
      integer rank, nranks, ierr, total, key, comm, value, handler
      integer status(MPI_STATUS_SIZE), lens(3), at(3), types(3)
      integer padded, extent, bound, first, second, pair(2), errors
      logical found
      common /counts/ errors
      external note_error

      call MPI_INIT(ierr)
      call MPI_COMM_RANK(MPI_COMM_WORLD, rank, ierr)
      call MPI_COMM_SIZE(MPI_COMM_WORLD, nranks, ierr)
      total = rank + 1
      call MPI_ALLREDUCE(MPI_IN_PLACE, total, 1, MPI_INTEGER, MPI_SUM,
     &                   MPI_COMM_WORLD, ierr)
      if (total .ne. nranks * (nranks + 1) / 2) stop 1
      call MPI_RECV(total, 1, MPI_INTEGER, MPI_PROC_NULL, 0,
     &              MPI_COMM_WORLD, status, ierr)
      if (status(MPI_SOURCE) .ne. MPI_PROC_NULL) stop 2
      if (status(MPI_TAG) .ne. MPI_ANY_TAG) stop 3
      if (MPI_WTIME() .lt. 0 .or. MPI_WTICK() .le. 0) stop 4

      lens = 1
      at = (/ -4, 0, 20 /)
      types = (/ MPI_LB, MPI_INTEGER, MPI_UB /)
      call MPI_TYPE_STRUCT(3, lens, at, types, padded, ierr)
      call MPI_TYPE_EXTENT(padded, extent, ierr)
      call MPI_TYPE_LB(padded, bound, ierr)
      if (extent .ne. 24 .or. bound .ne. -4) stop 5
      call MPI_ADDRESS(pair(1), first, ierr)
      call MPI_ADDRESS(pair(2), second, ierr)
      if (second - first .ne. 4) stop 6

      call MPI_ATTR_GET(MPI_COMM_WORLD, MPI_TAG_UB, value, found, ierr)
      if (.not. found .or. value .lt. 32767) stop 7
      call MPI_KEYVAL_CREATE(MPI_DUP_FN, MPI_NULL_DELETE_FN, key, 0,
     &                       ierr)
      call MPI_ATTR_PUT(MPI_COMM_WORLD, key, -7, ierr)
      call MPI_COMM_DUP(MPI_COMM_WORLD, comm, ierr)
      call MPI_ATTR_GET(comm, key, value, found, ierr)
      if (.not. found .or. value .ne. -7) stop 8
      call MPI_KEYVAL_FREE(key, ierr)
      if (key .ne. MPI_KEYVAL_INVALID) stop 9

      errors = comm
      call MPI_ERRHANDLER_CREATE(note_error, handler, ierr)
      call MPI_ERRHANDLER_SET(comm, handler, ierr)
      call MPI_SEND(total, 1, MPI_INTEGER, nranks, 0, comm, ierr)
      if (errors .ne. MPI_ERR_RANK .or. ierr .ne. MPI_ERR_RANK) stop 10
      call MPI_FINALIZE(ierr)
      if (rank .eq. 0) print '(a)', 'ok'
      end

      subroutine note_error(comm, code)
      implicit none
      integer comm, code, errors
      common /counts/ errors
      if (comm .eq. errors) errors = code
      end
