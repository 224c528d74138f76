# Compiles the Fortran bindings and MPICH's ABI. It runs in the folder of the generated sources, where `ffi`
# is a link to the checkout's, so that no path here has a character that make would misread.

ifeq ($(origin FC),default)
FC = gfortran
endif

# On clusters these often name another MPI's wrappers. Those would link that MPI, and mpifort would run itself.
ifneq ($(filter mpi%,$(notdir $(CC))),)
override CC = cc
endif
ifneq ($(filter mpi%,$(notdir $(FC))),)
override FC = gfortran
endif

# A C++ exception from one of the program's callbacks passes through the wrappers.
compile = $(CC) $(OPTIMISE) -std=gnu11 -Wall -Wextra -fPIC -fvisibility=hidden -fexceptions -fno-plt -I. -Iffi $(CFLAGS)
link = $(CC) -shared -pthread -Wl,-z,defs,-z,nodelete,-soname,$@ $(LDFLAGS) -o $@ $(filter %.o,$^)
fortran = fortran_calls.o attribute.o procedures.o section.o

# The modules pass arrays in gfortran's way.
has_gfortran := $(shell $(FC) --version 2>/dev/null | grep 'GNU Fortran')
modules = $(if $(has_gfortran),modules.o)

vpath %.c ffi/glue ffi/mpich ffi/fortran

all: libmpi.so.12 libmpifort.so.12 redirect.so libmpi_lite_fortran.so
	@$(if $(has_gfortran),:,echo "mpi-lite: found no gfortran, so the modules mpi and mpi_f08 are left out. Set FC to name one." >&2)

standard/%.o: %.c settings
	$(compile) -MMD -MP -Istandard -c $< -o $@

mpich/%.o: %.c settings
	$(compile) -MMD -MP -Impich -c $< -o $@

libmpi.so.12: $(addprefix standard/,mpich_calls.o closure.o extensions.o load.o special.o)
	$(link) -ldl

libmpifort.so.12: $(addprefix mpich/,$(fortran) mpich.o mpich_constants.o) standard/closure.o libmpi.so.12
	$(link) libmpi.so.12 -Wl,-rpath,'$$ORIGIN'

libmpi_lite_fortran.so: $(addprefix standard/,$(fortran) standard.o closure.o) $(modules)
	$(link) ../libmpi_lite.so -Wl,-rpath,'$$ORIGIN'

redirect.so: redirect.c settings
	$(compile) -ffreestanding -fno-stack-protector -fno-sanitize=all -shared -nostdlib -Wl,-z,defs $< -o $@

modules.o: modules.f90 settings
	$(FC) $(OPTIMISE) -fPIC -ffree-line-length-none -c $<

# It changes when a compiler or a flag does. The last line is the compiler that mpifort is to run.
export FC
settings: ffi/install/bindings.mk FORCE
	@printf '%s\n' "$$(cksum <$<)" '$(subst ',,$(compile) $(link) $(has_gfortran))' "$$FC" >$@.new
	@if cmp -s $@.new $@; then rm $@.new; else mv $@.new $@; rm -f *.mod; fi

.PHONY: all FORCE
-include standard/*.d mpich/*.d
