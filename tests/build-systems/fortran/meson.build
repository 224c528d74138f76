project('ring', 'fortran')
executable('ring', 'ring.f90', dependencies: dependency('mpi', language: 'fortran'))
