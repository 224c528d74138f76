"""Writes one HDF5 file from all ranks, in rows and in compressed columns, and reads it back on one."""
# mypy: disable-error-code=import
import hashlib

import h5py
import numpy
from mpi4py import MPI

world = MPI.COMM_WORLD
rank, size = world.rank, world.size
table = numpy.arange(512 * 512, dtype="f8").reshape(512, 512)

with h5py.File("tables.h5", "w", driver="mpio", comm=world) as file:
    file.attrs["ranks"] = size
    rows = file.create_dataset("rows", table.shape, "f8")
    columns = file.create_dataset("columns", table.shape, "f8")
    packed = file.create_dataset("packed", table.shape, "f8", chunks=(64, 64), compression="gzip")
    rows[rank::size] = table[rank::size]
    for dataset in columns, packed:
        with dataset.collective:
            dataset[:, rank::size] = table[:, rank::size]

with h5py.File("tables.h5", driver="mpio", comm=world) as file:
    for dataset in file.values():
        with dataset.collective:
            assert (dataset[rank::size] == table[rank::size]).all()

if rank == 0:
    with h5py.File("tables.h5") as file:
        for name, dataset in file.items():
            print(name, file.attrs["ranks"], hashlib.sha256(dataset[:]).hexdigest())
