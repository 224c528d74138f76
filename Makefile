# make install [PREFIX=DIR] [DESTDIR=DIR] [PROFILE=release|dev]   the command, the libraries, mpicc and mpifort
# make dist                                                       the same tree as a tarball, under target/dist

PREFIX ?= /usr/local
PROFILE ?= release
CARGO ?= cargo
CARGO_TARGET_DIR ?= target

# Recipes read these from the environment, so that any character in a path stays text.
export PREFIX DESTDIR CARGO_TARGET_DIR
built = "$$CARGO_TARGET_DIR/$(if $(filter dev,$(PROFILE)),debug,$(PROFILE))"

.PHONY: build install dist

build:
	$(CARGO) build --locked --profile $(PROFILE) -p mpi-lite-cli -p mpi-lite-ffi -p mpi-lite-abi
	$(built)/mpi-lite-bindings $(built)/bindings
	ln -sfn "$$PWD/ffi" $(built)/bindings/ffi
	$(MAKE) -s -C $(built)/bindings -f ffi/install/bindings.mk OPTIMISE=$(if $(filter dev,$(PROFILE)),-O0,-O2)

# No shell expands the tilde in PREFIX=~/DIR unless it is bash.
install: override PREFIX := $(if $(filter ~/%,$(firstword $(PREFIX))),$(HOME)$(PREFIX:~/%=/%),$(PREFIX))
install: build
	ffi/install/stage $(built) "$$DESTDIR$$PREFIX"

dist: build
	ffi/install/pack $(built) "$$CARGO_TARGET_DIR/dist"
