project('ring', 'c')
executable('ring', 'ring.c', dependencies: dependency('mpi', language: 'c'))
