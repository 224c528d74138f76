"""Solves Poisson's equation on a cube with MUMPS, and again with multigrid."""
# mypy: disable-error-code=import
from petsc4py import PETSc

SIDE = 20
matrix = PETSc.Mat().createAIJ(SIDE**3, nnz=(7, 6))
for row in range(*matrix.getOwnershipRange()):
    matrix[row, row] = 6
    for stride in 1, SIDE, SIDE**2:
        for step in -1, 1:
            if 0 <= row // stride % SIDE + step < SIDE:
                matrix[row, row + step * stride] = -1
matrix.assemble()
solution, load = matrix.createVecs()
load.set(1)

for method, preconditioner in ("preonly", "lu"), ("cg", "gamg"):
    solver = PETSc.KSP().create()
    solver.setOperators(matrix)
    solver.setType(method)
    solver.setTolerances(rtol=1e-12)
    solver.getPC().setType(preconditioner)
    solver.getPC().setFactorSolverType("mumps")
    solver.solve(load, solution)
    assert (matrix * solution - load).norm() < 1e-8
    PETSc.Sys.Print(preconditioner, solver.getIterationNumber(), f"{solution.norm():.7f}")
