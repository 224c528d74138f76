! The module mpi_f08: typed handles, keywords, large counts, array sections, windows and files.
#include "check.h"
#ifdef MPICH
! Its module departs from the standard in this keyword.
#define index indx
#endif
module callbacks
  use, intrinsic :: iso_c_binding
  use mpi_f08
  implicit none
  integer :: seen_code = 0
contains
  subroutine multiply(invec, inoutvec, len, datatype)
    type(c_ptr), value :: invec, inoutvec
    integer :: len
    type(MPI_Datatype) :: datatype
    integer, pointer :: in(:), inout(:)
    call c_f_pointer(invec, in, [len])
    call c_f_pointer(inoutvec, inout, [len])
    if (datatype == MPI_INTEGER) inout = inout * in
  end subroutine

  subroutine note_error(comm, error_code)
    type(MPI_Comm) :: comm
    integer :: error_code
    if (comm /= MPI_COMM_WORLD) seen_code = error_code
  end subroutine

  subroutine note_window_error(win, error_code)
    type(MPI_Win) :: win
    integer :: error_code
    if (win /= MPI_WIN_NULL) seen_code = error_code
  end subroutine

  subroutine note_file_error(file, error_code)
    type(MPI_File) :: file
    integer :: error_code
    if (file /= MPI_FILE_NULL) seen_code = error_code
  end subroutine
end module

program use_mpi_f08
  use callbacks
  implicit none
  type(MPI_Comm), parameter :: world = MPI_COMM_WORLD
  integer :: rank, ranks, next, previous, i

  call MPI_Init()
  call MPI_Comm_rank(comm=world, rank=rank)
  call PMPI_Comm_size(world, ranks)
  next = mod(rank + 1, ranks)
  previous = mod(rank + ranks - 1, ranks)
  CHECK(MPI_SUBARRAYS_SUPPORTED)
  call basics
  call sections_in_messages
  call sections_in_collectives
  call errors
  call windows
  call files
  call MPI_Finalize()
  if (rank == 0) print '(a)', 'ok'
contains
  subroutine basics
    type(MPI_Status) :: status, statuses(2), again
    type(MPI_Request) :: requests(2)
    type(MPI_Op) :: op
    type(c_ptr) :: detached
    class(*), allocatable :: anything
    character(5), asynchronous :: word
    character, target :: space(1000)
    integer(MPI_COUNT_KIND) :: count
    integer(MPI_ADDRESS_KIND) :: value
    integer :: product, key, len, old_status(MPI_STATUS_SIZE)
    logical :: found
    call MPI_Irecv(word, 5_MPI_COUNT_KIND, MPI_CHARACTER, MPI_ANY_SOURCE, 4, world, requests(1))
    call MPI_Isend('hello', 5, MPI_CHARACTER, next, 4, world, requests(2))
    call MPI_Waitall(count=2, array_of_requests=requests, array_of_statuses=statuses)
    call MPI_Status_f082f(statuses(1), old_status)
    call MPI_Status_f2f08(old_status, again)
    call MPI_Get_count(again, MPI_CHARACTER, count)
    CHECK(word == 'hello' .and. count == 5 .and. again%MPI_SOURCE == previous .and. old_status(MPI_TAG) == 4)
    CHECK(all(requests == MPI_REQUEST_NULL))
    call MPI_Waitany(2, requests, index=len, status=status)
    CHECK(len == MPI_UNDEFINED .and. status%MPI_TAG == MPI_ANY_TAG)

    call MPI_Op_create(multiply, .true., op)
    product = 2
    call MPI_Allreduce(MPI_IN_PLACE, product, 1, MPI_INTEGER, op, world)
    CHECK(product == 2**ranks)
    call MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, key, 0_MPI_ADDRESS_KIND)
    call MPI_Comm_get_attr(world, MPI_TAG_UB, value, found)
    CHECK(found .and. value >= 32767)
    call MPI_Buffer_attach(space, size(space))
    call MPI_Buffer_detach(detached, len)
    CHECK(c_associated(detached, c_loc(space)) .and. len == size(space))
    allocate (anything, source=op)
    CHECK(storage_size(anything) == 32)
  end subroutine

  subroutine sections_in_messages
    integer, asynchronous :: from(4, 5, 3), to(60), wanted(60)
    integer, allocatable :: elements(:)
    type(MPI_Request) :: requests(2)
    type(MPI_Datatype) :: triple
    integer :: count, round
    from = reshape([(i + 100 * previous, i = 1, 60)], shape(from))
    elements = pack(from(2:4:2, 5:1:-2, :), .true.)
    from = from + 100 * (rank - previous)
    ! Every count, so that messages end within a row and within a plane.
    do count = 0, size(elements)
      to = -1
      wanted = -1
      wanted(1:3 * count:3) = elements(:count)
      call MPI_Irecv(to(1:60:3), count, MPI_INTEGER, previous, 0, world, requests(1))
      call MPI_Isend(from(2:4:2, 5:1:-2, :), count, MPI_INTEGER, next, 0, world, requests(2))
      call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
      CHECK(all(to == wanted))
    end do

    ! An item of this type spans several elements, so the requests own copies.
    call MPI_Type_contiguous(3, MPI_INTEGER, triple)
    call MPI_Type_commit(triple)
    to = -1
    call MPI_Recv_init(to(1:12:2), 2, triple, previous, 1, world, requests(1))
    call MPI_Send_init(from(1, 1:2, :), 2, triple, next, 1, world, requests(2))
    do round = 1, 3
      from = round
      call MPI_Startall(2, requests)
      call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
      CHECK(all(to(1:12:2) == round) .and. all(to(2:12:2) == -1))
    end do
    to = 0
    call MPI_Wait(requests(1), MPI_STATUS_IGNORE)
    call MPI_Request_free(requests(1))
    call MPI_Request_free(requests(2))
    CHECK(all(to == 0))
  end subroutine

  subroutine sections_in_collectives
    type :: particle
      real(8) :: mass
      integer :: id
    end type
    type(particle), target, asynchronous :: particles(3)
    integer, pointer, asynchronous :: ids(:)
    integer, asynchronous :: table(2, ranks), sums(9)
    type(MPI_Request) :: request
    logical :: is_done
    table = -1
    call MPI_Iallgather(rank, 1, MPI_INTEGER, table(2, :), 1, MPI_INTEGER, world, request)
    is_done = .false.
    do while (.not. is_done)
      call MPI_Test(request, is_done, MPI_STATUS_IGNORE)
    end do
    CHECK(all(table(1, :) == -1) .and. all(table(2, :) == [(i, i = 0, ranks - 1)]))

    particles = [(particle(0.5, i), i = 1, 3)]
    ids => particles%id
    sums = 0
    call MPI_Iallreduce(ids, sums(9:1:-4), 3, MPI_INTEGER, MPI_SUM, world, request)
    call MPI_Wait(request, MPI_STATUS_IGNORE)
    CHECK(all(sums == ranks * [3, 0, 0, 0, 2, 0, 0, 0, 1]))
    call MPI_Allreduce(MPI_IN_PLACE, sums(1:9:8), 2, MPI_INTEGER, MPI_SUM, world)
    CHECK(sums(1) == 3 * ranks**2 .and. sums(5) == 2 * ranks)
  end subroutine

  subroutine errors
    type(MPI_Comm) :: comm
    type(MPI_Errhandler) :: handler
    integer :: data(6), ierror
    data = 0
    call MPI_Comm_dup(world, comm)
    call MPI_Comm_create_errhandler(note_error, handler)
    call MPI_Comm_set_errhandler(comm, handler)
    call MPI_Bcast(data, 1, MPI_INTEGER, ranks, comm, ierror)
    CHECK(ierror == MPI_ERR_ROOT .and. seen_code == MPI_ERR_ROOT)
    call MPI_Send(data(1:6:2), 4, MPI_INTEGER, next, 0, comm)
    CHECK(seen_code == MPI_ERR_COUNT)
  end subroutine

  subroutine windows
    integer(MPI_ADDRESS_KIND), parameter :: start = 0
    integer, pointer, asynchronous :: cells(:)
    integer, asynchronous :: from(6), old(6)
    type(c_ptr) :: memory
    type(MPI_Win) :: win
    type(MPI_Errhandler) :: handler
    call MPI_Win_allocate(12_MPI_ADDRESS_KIND, 4, MPI_INFO_NULL, world, memory, win)
    call c_f_pointer(memory, cells, [3])
    cells = [1, 2, 3]
    from = [(10 * i, i = 1, 6)]
    old = 0
    call MPI_Barrier(world)
    call MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next, 0, win)
    call MPI_Get_accumulate(from(::2), 3, MPI_INTEGER, old(6:1:-2), 3, MPI_INTEGER, next, start, 3, MPI_INTEGER, MPI_SUM, win)
    call MPI_Win_unlock(next, win)
    call MPI_Win_fence(0, win)
    CHECK(all(old == [0, 3, 0, 2, 0, 1]) .and. all(cells == [11, 32, 53]))

    call MPI_Win_create_errhandler(note_window_error, handler)
    call MPI_Win_set_errhandler(win, handler)
    call MPI_Get(old, 1, MPI_INTEGER, next, start + 3, 1, MPI_INTEGER, win)
    CHECK(seen_code == MPI_ERR_RMA_RANGE)
    call MPI_Win_free(win)
  end subroutine

  subroutine files
    integer(MPI_OFFSET_KIND) :: offset
    integer, asynchronous :: from(2, 3), to(6)
    type(MPI_File) :: file
    type(MPI_Request) :: request
    type(MPI_Status) :: status
    type(MPI_Errhandler) :: handler
    integer :: count
    from = reshape([(i + 10 * rank, i = 1, 6)], shape(from))
    to = 0
    offset = 12 * rank
    call MPI_File_open(world, 'rows', MPI_MODE_CREATE + MPI_MODE_RDWR + MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, file)
    call MPI_File_iwrite_at_all(file, offset, from(2, :), 3, MPI_INTEGER, request)
    call MPI_Wait(request, MPI_STATUS_IGNORE)
    call MPI_File_read_at_all_begin(file, offset, to(5:1:-2), 3, MPI_INTEGER)
    call MPI_File_read_at_all_end(file, to(5:1:-2), status)
    call MPI_Get_count(status, MPI_INTEGER, count)
    CHECK(count == 3 .and. all(to(5:1:-2) == from(2, :)) .and. all(to(2::2) == 0))

    call MPI_File_create_errhandler(note_file_error, handler)
    call MPI_File_set_errhandler(file, handler)
    call MPI_File_read(file, to, -1, MPI_INTEGER, status)
    CHECK(seen_code == MPI_ERR_COUNT)
    call MPI_File_close(file)
  end subroutine
end program
