"""Each kind of object that mpi4py has: requests, operations, windows and files."""
# mypy: disable-error-code=import
from array import array

from mpi4py import MPI

world = MPI.COMM_WORLD
rank, size = world.rank, world.size
following = (rank + 1) % size
results: list[object] = []

status = MPI.Status()
request = world.isend({"from": rank}, following, tag=7)
results += [world.recv(status=status), status.source, status.tag]
request.wait()


def subtract(left: memoryview, right: memoryview, datatype: object) -> None:
    assert datatype == MPI.INT
    memoryview(right).cast("i")[0] -= memoryview(left).cast("i")[0]


cell = array("i", [rank + 1])
world.Allreduce(MPI.IN_PLACE, cell, MPI.PROD)
MPI.Op.Create(subtract).Reduce_local(array("i", [rank]), cell)
results += [cell[0], world.Create_cart([size]).neighbor_allgather(rank)]

window = MPI.Win.Create(cell, comm=world)
window.Fence()
window.Accumulate(array("i", [100]), following)
window.Fence()
results += [cell[0], window.flavor]
window.Free()

file = MPI.File.Open(world, "cells", MPI.MODE_CREATE | MPI.MODE_RDWR | MPI.MODE_DELETE_ON_CLOSE)
file.Set_view(0, MPI.INT)
file.Write_at_all(rank, cell)
file.Sync()
world.Barrier()
file.Sync()
file.Read_at(following, cell, status)
results += [cell[0], status.Get_count(MPI.INT), file.Get_size()]
file.Close()

for line in world.gather(results) or []:
    print(line)
