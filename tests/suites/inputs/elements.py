"""Partitions a mesh, passes it through a parallel file, refines it, and solves Poisson's equation on it."""
# mypy: disable-error-code=import
import ufl
from dolfinx import fem, io, mesh
from dolfinx.fem.petsc import LinearProblem
from mpi4py import MPI

world = MPI.COMM_WORLD
with io.XDMFFile(world, "cube.xdmf", "w") as file:
    file.write_mesh(mesh.create_unit_cube(world, 6, 6, 6))
with io.XDMFFile(world, "cube.xdmf", "r") as file:
    coarse = file.read_mesh()
coarse.topology.create_entities(1)
cube = mesh.refine(coarse)[0]
cube.topology.create_connectivity(2, 3)

space = fem.functionspace(cube, ("Lagrange", 1))
surface = fem.locate_dofs_topological(space, 2, mesh.exterior_facet_indices(cube.topology))
trial, test = ufl.TrialFunction(space), ufl.TestFunction(space)
solution = LinearProblem(
    ufl.inner(ufl.grad(trial), ufl.grad(test)) * ufl.dx,
    test * ufl.dx,
    bcs=[fem.dirichletbc(0.0, surface, space)],
    petsc_options={"ksp_type": "cg", "pc_type": "hypre", "ksp_rtol": 1e-12},
    petsc_options_prefix="cube",
).solve()
volume = world.allreduce(fem.assemble_scalar(fem.form(solution * ufl.dx)))
if world.rank == 0:
    print(space.dofmap.index_map.size_global, f"{volume:.10f}")
