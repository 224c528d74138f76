! The module mpi: sentinels, strings, logicals, indices, callbacks, windows, files, and objects that C shares.
#include "check.h"
module callbacks
  use mpi
  implicit none
  integer :: seen_type
  integer(MPI_ADDRESS_KIND) :: deleted = 0
contains
  subroutine add(in, inout, count, datatype)
    integer :: count, datatype, in(count), inout(count)
    seen_type = datatype
    inout = inout + in
  end subroutine

  subroutine copy_plus_state(comm, key, state, value, copy, copied, ierror)
    integer :: comm, key, ierror
    integer(MPI_ADDRESS_KIND) :: state, value, copy
    logical :: copied
    copied = comm == MPI_COMM_WORLD .and. key /= MPI_KEYVAL_INVALID
    copy = value + state
    ierror = MPI_SUCCESS
  end subroutine

  subroutine note_deletion(comm, key, value, state, ierror)
    integer :: comm, key, ierror
    integer(MPI_ADDRESS_KIND) :: value, state
    if (comm /= MPI_COMM_NULL .and. key /= MPI_KEYVAL_INVALID) deleted = value - state
    ierror = MPI_SUCCESS
  end subroutine

  subroutine query(state, status, ierror)
    integer(MPI_ADDRESS_KIND) :: state
    integer :: status(MPI_STATUS_SIZE), ierror
    status(MPI_SOURCE) = MPI_PROC_NULL
    call MPI_Status_set_elements(status, MPI_INTEGER, int(state), ierror)
  end subroutine

  subroutine release(state, ierror)
    integer(MPI_ADDRESS_KIND) :: state
    integer :: ierror
    state = 0
    ierror = MPI_SUCCESS
  end subroutine

  subroutine cancel(state, is_complete, ierror)
    integer(MPI_ADDRESS_KIND) :: state
    logical :: is_complete
    integer :: ierror
    if (.not. is_complete) state = state + 1
    ierror = MPI_SUCCESS
  end subroutine
end module

program use_mpi
  use, intrinsic :: iso_c_binding
  use callbacks
  implicit none
  interface
    integer(c_intptr_t) function c_reads(comm, key) bind(C)
      import
      integer(c_int), value :: comm, key
    end function
    integer(c_intptr_t) function c_sets(comm, key) bind(C)
      import
      integer(c_int), value :: comm, key
    end function
    integer(c_int) function c_waits(request, status) bind(C)
      import
      integer(c_int), value :: request
      integer(c_int) :: status(*)
    end function
    integer(c_int64_t) function c_measures(file) bind(C)
      import
      integer(c_int), value :: file
    end function
  end interface
  integer, parameter :: world = MPI_COMM_WORLD
  integer :: rank, ranks, next, previous, provided, e, status(MPI_STATUS_SIZE)

  call MPI_Init_thread(MPI_THREAD_FUNNELED, provided, e)
  CHECK(provided == MPI_THREAD_FUNNELED)
  call MPI_Comm_rank(world, rank, e)
  call PMPI_Comm_size(world, ranks, e)
  next = mod(rank + 1, ranks)
  previous = mod(rank + ranks - 1, ranks)
  call sentinels
  call strings
  call logicals
  call indices
  call operations
  call attributes
  call generalized
  call kinds
  call graphs
  call windows
  call files
  call MPI_Finalize(e)
  if (rank == 0) print '(a)', 'ok'
contains
  subroutine sentinels
    integer :: absolute, request, len, blocks(ranks), at, counts(ranks), offsets(ranks), types(ranks)
    integer(MPI_ADDRESS_KIND) :: address(1)
    real(8), volatile :: value
    character :: space(8 + MPI_BSEND_OVERHEAD)
    type(c_ptr) :: memory
    value = rank
    call MPI_Get_address(value, address(1), e)
    call MPI_Type_create_struct(1, [1], address, [MPI_DOUBLE_PRECISION], absolute, e)
    call MPI_Type_commit(absolute, e)
    call MPI_Sendrecv_replace(MPI_BOTTOM, 1, absolute, next, 0, previous, 0, world, MPI_STATUS_IGNORE, e)
    CHECK(nint(value) == previous .and. all(MPI_STATUS_IGNORE == 0))
    call MPI_Type_free(absolute, e)
    CHECK(absolute == MPI_DATATYPE_NULL)

    blocks = rank
    counts = 1
    offsets = [(4 * at, at = 0, ranks - 1)]
    types = MPI_INTEGER
    call MPI_Alltoallw(MPI_IN_PLACE, counts, offsets, types, blocks, counts, offsets, types, world, e)
    CHECK(all(blocks == offsets / 4))

    space = 'x'
    call MPI_Buffer_attach(space, size(space), e)
    call MPI_Bsend([rank, 2], 2, MPI_INTEGER, next, 1, world, e)
    call MPI_Irecv(blocks, 2, MPI_INTEGER, MPI_ANY_SOURCE, MPI_ANY_TAG, world, request, e)
    CHECK(c_waits(request, status) == 2 .and. status(MPI_SOURCE) == previous .and. status(MPI_TAG) == 1)
    CHECK(c_waits(MPI_REQUEST_NULL, MPI_STATUS_IGNORE) == -1)
    call MPI_Buffer_detach(space, len, e)
    CHECK(len == size(space) .and. all(space == 'x'))
    call MPI_Barrier(world, e)

    call MPI_Alloc_mem(16_MPI_ADDRESS_KIND, MPI_INFO_NULL, memory, e)
    block
      integer, pointer :: array(:)
      call c_f_pointer(memory, array, [4])
      array = 1
      call MPI_Free_mem(array, e)
    end block
  end subroutine

  subroutine strings
    character(MPI_MAX_LIBRARY_VERSION_STRING) :: text
    character(8) :: short
    integer :: info, len
    logical :: found
    text = repeat('x', 100)
    call MPI_Get_library_version(text, len, e)
    CHECK(text(1:8) == 'mpi-lite' .and. len_trim(text) == len)
    call MPI_Comm_set_name(world, ' all  ', e)
    call MPI_Comm_get_name(world, text, len, e)
    CHECK(text == ' all' .and. len == 4)
    call MPI_Info_create(info, e)
    call MPI_Info_set(info, '  key ', ' a b  ', e)
    call MPI_Info_get(info, 'key', 8, short, found, e)
    CHECK(found .and. short == 'a b')
    call MPI_Info_get(info, 'other', 8, short, found, e)
    CHECK(.not. found .and. short == 'a b')
    len = 2
    call MPI_Info_get_string(info, 'key', len, short, found, e)
    CHECK(short == 'a' .and. len == 3)
    call MPI_Info_free(info, e)
  end subroutine

  subroutine logicals
    integer :: grid, sizes(2), coordinates(2), source, destination, kind
    logical :: periods(2), all_true
    call MPI_Cart_create(world, 2, [ranks, 1], [.true., .false.], .false., grid, e)
    call MPI_Cart_get(grid, 2, sizes, periods, coordinates, e)
    CHECK(periods(1) .and. .not. periods(2) .and. coordinates(1) == rank)
    call MPI_Cart_shift(grid, 1, 1, source, destination, e)
    call MPI_Topo_test(grid, kind, e)
    CHECK(source == MPI_PROC_NULL .and. kind == MPI_CART)
    call MPI_Allreduce(rank > 0, all_true, 1, MPI_LOGICAL, MPI_LAND, grid, e)
    CHECK(.not. all_true)
    call MPI_Comm_free(grid, e)
  end subroutine

  ! More requests than fit on the stack.
  subroutine indices
    integer, parameter :: n = 300
    integer :: requests(n), statuses(MPI_STATUS_SIZE, n), places(n), at, count
    integer, asynchronous :: got(n)
    logical :: flag
    do at = 1, n
      call MPI_Irecv(got(at), 1, MPI_INTEGER, 0, at, MPI_COMM_SELF, requests(at), e)
    end do
    call MPI_Testany(n, requests, at, flag, status, e)
    CHECK(.not. flag .and. at == MPI_UNDEFINED)
    call MPI_Send(1, 1, MPI_INTEGER, 0, 1, MPI_COMM_SELF, e)
    call MPI_Waitany(n, requests, at, status, e)
    CHECK(at == 1 .and. requests(1) == MPI_REQUEST_NULL)
    call MPI_Send(n, 1, MPI_INTEGER, 0, n, MPI_COMM_SELF, e)
    call MPI_Waitsome(n, requests, count, places, statuses, e)
    CHECK(count == 1 .and. places(1) == n .and. statuses(MPI_TAG, 1) == n)
    do at = 2, n - 1
      call MPI_Send(at, 1, MPI_INTEGER, 0, at, MPI_COMM_SELF, e)
    end do
    call MPI_Waitall(n, requests, MPI_STATUSES_IGNORE, e)
    CHECK(all(got == [(at, at = 1, n)]) .and. all(requests == MPI_REQUEST_NULL))
    call MPI_Testsome(n, requests, count, places, statuses, e)
    CHECK(count == MPI_UNDEFINED)
  end subroutine

  ! More operations than there are trampolines.
  subroutine operations
    integer :: op, sums(2), round
    do round = 1, 600
      call MPI_Op_create(add, .false., op, e)
      sums = [1, 2]
      call MPI_Reduce_local([round, 0], sums, 2, MPI_INTEGER, op, e)
      CHECK(all(sums == [round + 1, 2]) .and. seen_type == MPI_INTEGER)
      call MPI_Op_free(op, e)
    end do
  end subroutine

  subroutine attributes
    integer(MPI_ADDRESS_KIND), parameter :: wide = 2_MPI_ADDRESS_KIND**40
    integer(MPI_ADDRESS_KIND) :: value, address
    integer :: key, copy
    logical :: found
    call MPI_Comm_get_attr(world, MPI_IO, value, found, e)
    CHECK(found .and. value == MPI_ANY_SOURCE)
    call MPI_Comm_create_keyval(copy_plus_state, note_deletion, key, 3_MPI_ADDRESS_KIND, e)
    call MPI_Comm_set_attr(world, key, wide, e)
    call MPI_Comm_dup(world, copy, e)
    CHECK(c_reads(world, key) == wide)
    CHECK(c_reads(copy, key) == wide + 3)
    address = c_sets(copy, key)
    call MPI_Comm_get_attr(copy, key, value, found, e)
    CHECK(deleted == wide .and. value == address)
    call MPI_Comm_free(copy, e)
    CHECK(deleted == address - 3)
  end subroutine

  subroutine generalized
    integer(MPI_ADDRESS_KIND), volatile :: state
    integer :: request, count
    state = 6
    call MPI_Grequest_start(query, release, cancel, state, request, e)
    call MPI_Cancel(request, e)
    call MPI_Grequest_complete(request, e)
    call MPI_Wait(request, status, e)
    call MPI_Get_count(status, MPI_INTEGER, count, e)
    CHECK(count == 7 .and. state == 0 .and. status(MPI_SOURCE) == MPI_PROC_NULL)
  end subroutine

  subroutine kinds
    real(selected_real_kind(18)) :: sum
    integer :: datatype, again, bytes
    call MPI_Type_create_f90_real(18, MPI_UNDEFINED, datatype, e)
    call MPI_Type_create_f90_real(18, MPI_UNDEFINED, again, e)
    sum = 1
    call MPI_Allreduce(MPI_IN_PLACE, sum, 1, datatype, MPI_SUM, world, e)
    CHECK(datatype == again .and. nint(sum) == ranks)
    call MPI_Sizeof((0d0, 0d0), bytes, e)
    CHECK(bytes == 16 .and. MPI_Aint_add(5_MPI_ADDRESS_KIND, 2_MPI_ADDRESS_KIND) == 7)
  end subroutine

  subroutine graphs
    integer :: ring, in, out, sources(1), destinations(1), request
    integer, volatile :: got
    logical :: is_weighted
    call MPI_Dist_graph_create_adjacent(world, 1, [previous], MPI_UNWEIGHTED, 1, [next], MPI_UNWEIGHTED, &
                                        MPI_INFO_NULL, .false., ring, e)
    call MPI_Dist_graph_neighbors_count(ring, in, out, is_weighted, e)
    call MPI_Dist_graph_neighbors(ring, 1, sources, MPI_UNWEIGHTED, 1, destinations, MPI_UNWEIGHTED, e)
    CHECK(in == 1 .and. out == 1 .and. .not. is_weighted .and. sources(1) == previous .and. destinations(1) == next)
    call MPI_Neighbor_alltoallw_init(rank, [1], [0_MPI_ADDRESS_KIND], [MPI_INTEGER], got, [1], [0_MPI_ADDRESS_KIND], &
                                     [MPI_INTEGER], ring, MPI_INFO_NULL, request, e)
    call MPI_Start(request, e)
    call MPI_Wait(request, MPI_STATUS_IGNORE, e)
#ifndef MPICH
    call MPI_F_sync_reg(got)
#endif
    CHECK(got == previous .and. request /= MPI_REQUEST_NULL)
    call MPI_Request_free(request, e)
  end subroutine

  ! A base address may be an integer or a C pointer.
  subroutine windows
    integer(MPI_ADDRESS_KIND) :: base, value, bytes
    integer, pointer, volatile :: cells(:)
    type(c_ptr) :: memory
    integer :: win, key, unit
    logical :: found
    call MPI_Win_allocate_shared(8_MPI_ADDRESS_KIND, 4, MPI_INFO_NULL, world, base, win, e)
    call MPI_Win_shared_query(win, rank, bytes, unit, memory, e)
    CHECK(transfer(memory, base) == base .and. bytes == 8 .and. unit == 4)
    call MPI_Win_get_attr(win, MPI_WIN_BASE, value, found, e)
    CHECK(found .and. value == base)
    call MPI_Win_get_attr(win, MPI_WIN_SIZE, value, found, e)
    CHECK(value == 8)
    call MPI_Win_get_attr(win, MPI_WIN_DISP_UNIT, value, found, e)
    CHECK(value == 4)
    call MPI_Win_get_attr(win, MPI_WIN_CREATE_FLAVOR, value, found, e)
    CHECK(value == MPI_WIN_FLAVOR_SHARED)
    call MPI_Win_get_attr(win, MPI_WIN_MODEL, value, found, e)
    CHECK(value == MPI_WIN_UNIFIED)

    call c_f_pointer(memory, cells, [2])
    call MPI_Win_fence(MPI_MODE_NOPRECEDE, win, e)
    call MPI_Put(rank, 1, MPI_INTEGER, next, 1_MPI_ADDRESS_KIND, 1, MPI_INTEGER, win, e)
    call MPI_Put(rank, 1, MPI_INTEGER, MPI_PROC_NULL, 0_MPI_ADDRESS_KIND, 1, MPI_INTEGER, win, e)
    call MPI_Win_fence(MPI_MODE_NOSUCCEED, win, e)
    CHECK(cells(2) == previous)

    call MPI_Win_create_keyval(MPI_WIN_NULL_COPY_FN, note_deletion, key, 1_MPI_ADDRESS_KIND, e)
    call MPI_Win_set_attr(win, key, 9_MPI_ADDRESS_KIND, e)
    call MPI_Win_free(win, e)
    CHECK(deleted == 8 .and. win == MPI_WIN_NULL)
  end subroutine

  subroutine files
    integer(MPI_OFFSET_KIND), parameter :: far = 2_MPI_OFFSET_KIND**32
    integer(MPI_OFFSET_KIND) :: offset
    character(MPI_MAX_DATAREP_STRING) :: representation
    integer :: file, mode, etype, filetype, got, count, class
    call MPI_File_open(world, 'absent', MPI_MODE_RDONLY, MPI_INFO_NULL, file, e)
    call MPI_Error_class(e, class, count)
    CHECK(class == MPI_ERR_NO_SUCH_FILE)
    call MPI_File_open(world, 'ranks  ', MPI_MODE_CREATE + MPI_MODE_RDWR, MPI_INFO_NULL, file, e)
    call MPI_File_get_amode(file, mode, e)
    CHECK(mode == MPI_MODE_CREATE + MPI_MODE_RDWR)
    call MPI_File_set_view(file, far, MPI_INTEGER, MPI_INTEGER, 'external32 ', MPI_INFO_NULL, e)
    call MPI_File_get_view(file, offset, etype, filetype, representation, e)
    CHECK(offset == far .and. etype == MPI_INTEGER .and. representation == 'external32')
    call MPI_File_write_ordered(file, rank, 1, MPI_INTEGER, MPI_STATUS_IGNORE, e)
    call MPI_File_sync(file, e)
    call MPI_Barrier(world, e)
    call MPI_File_sync(file, e)
    call MPI_File_seek(file, -1_MPI_OFFSET_KIND, MPI_SEEK_END, e)
    call MPI_File_read(file, got, 1, MPI_INTEGER, status, e)
    call MPI_Get_count(status, MPI_INTEGER, count, e)
    CHECK(got == ranks - 1 .and. count == 1)
    CHECK(c_measures(file) == far + 4 * ranks)
    call MPI_File_close(file, e)
    CHECK(file == MPI_FILE_NULL)
    if (rank == 0) call MPI_File_delete('ranks', MPI_INFO_NULL, e)
    CHECK(e == MPI_SUCCESS)
  end subroutine
end program
