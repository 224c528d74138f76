//! Fortran's bindings, and programs that were built for MPICH.

mod support;

use std::collections::BTreeSet;
use std::path::Path;

use support::shell::{cluster, lacks_cluster_with, shell};
use support::{MPI_LITE, ROOT, assert_passes, command, mpich, prefix, run, skipped_without};

/// Builds the programs of `tests/fortran` with `$cc` and `$fc`, and runs them with `$mpiexec`.
const FORTRAN: &str = r#"
    flags=(-g -Wall -Werror -ffree-line-length-none)
    $cc -Wall -Wextra -Werror -c "$root/tests/fortran/from_c.c"
    $fc -fallow-argument-mismatch -w "$root/tests/fortran/legacy.f" -o legacy $libraries
    $fc "${flags[@]}" "$root/tests/fortran/use_mpi.F90" from_c.o -o use_mpi $libraries
    $fc "${flags[@]}" "$root/tests/fortran/use_mpi_f08.F90" -o use_mpi_f08 $libraries
    for program in legacy use_mpi use_mpi_f08; do $mpiexec -n 3 ./$program; done"#;

/// A script that has the installed tree first on `PATH`.
fn installed(script: &str) -> String {
    format!("set -e; root='{ROOT}' tree='{}'; PATH=$tree/bin:$PATH; {script}", prefix().display())
}

/// As [`installed`]. `$libraries` links with MPICH, through an `RPATH` that no variable overrides.
fn with_mpich(script: &str) -> Option<String> {
    let libraries =
        "-L$mpich/lib -lmpifort -lmpi -Wl,--disable-new-dtags,-rpath,$mpich/lib,--allow-shlib-undefined";
    Some(installed(&format!("mpich='{}'; libraries=\"{libraries}\"; {script}", mpich()?.display())))
}

fn lacks_gfortran() -> bool {
    skipped_without("gfortran", prefix().join("include/mpi_f08.mod").exists())
}

#[test]
fn all_three_fortran_bindings_work() {
    if !lacks_gfortran() {
        let script = installed(&format!("cc=mpicc fc='mpifort -O2' mpiexec=mpiexec libraries=; {FORTRAN}"));
        assert_eq!(shell(&script).success(), "ok\nok\nok\n");
    }
}

#[test]
fn plug_ins_that_do_not_see_each_other_share_the_sentinels() {
    let script = r#"
        echo 'integer function total() bind(C); use mpi; integer e; logical up
            call MPI_Initialized(up, e); if (.not. up) call MPI_Init(e); total = 7
            call MPI_Allreduce(MPI_IN_PLACE, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_SELF, e)
            if (up) call MPI_Finalize(e); end' >total.f90
        mpifort -shared -fPIC -fuse-ld=bfd -Wl,--fatal-warnings total.f90 -o one.so; cp one.so two.so
        echo 'int main(int n, char **v) { while (*++v) printf("%d ", ((int (*)(void))dlsym(dlopen(*v, RTLD_NOW), "total"))()); }' |
            cc -include stdio.h -include dlfcn.h -xc - -o host -ldl
        ./host ./one.so ./two.so"#;
    if !lacks_gfortran() {
        assert_eq!(shell(&installed(script)).success(), "7 7 ");
    }
}

#[test]
fn the_bindings_are_not_built_with_another_mpis_wrappers() {
    let script = format!(
        "for FC in /opt/bin/mpif90 f95; do FC=$FC CC=mpicc \
         make -s -f '{ROOT}/ffi/install/bindings.mk' --eval 'show: ; @echo $(CC) $$FC' show; done"
    );
    assert_eq!(shell(&script).success(), "cc gfortran\ncc f95\n");
}

#[test]
fn fortran_built_for_mpich_runs_on_mpi_lite() {
    // MPICH's modules come from a newer gfortran, whose format differs only in what they do not use.
    let setup = r#"
        for module in mpi mpi_f08; do
            { zcat "$tree/include/$module.mod" | sed -n 1p; zcat "$mpich/include/$module.mod" | sed 1d; } | gzip -1 >$module.mod
        done
        cc="cc -I$mpich/include" fc="gfortran -DMPICH -I. -I$mpich/include" mpiexec='mpiexec --abi mpich'"#;
    if let Some(script) = with_mpich(&format!("{setup}{FORTRAN}")).filter(|_| !lacks_gfortran()) {
        assert_eq!(shell(&script).success(), "ok\nok\nok\n");
    }
}

#[test]
fn the_calls_of_mpi_1_and_fortrans_kinds_work_from_c() {
    assert_passes("tests/c/portable.c", &[(1, "shm")]);
}

#[test]
fn c_built_for_mpich_runs_on_mpi_lite() {
    let script = r#"
        for test in portable:1 requests:2 collectives:3 operations:2 windows:3 topologies:4 files:3; do
            cc -w -I$mpich/include "$root/tests/c/${test%:*}.c" -o program -pthread -lm $libraries
            mpiexec --abi mpich -n ${test#*:} ./program >/dev/null
        done"#;
    if let Some(script) = with_mpich(script) {
        let outcome = shell(&script);
        assert!(outcome.stderr.contains("MPIX_Comm_revoke is an extension of MPICH"), "{outcome:#?}");
        outcome.success();
    }
}

/// `late` opens the library that it is given. `profiled` has a profiler between it and MPICH, which needs much
/// static thread-local storage.
const LOADERS: &str = r#"
    body='char text[8192]; int len; version(text, &len); printf("%.8s\n", text);'
    echo "int main(int n, char **v) { int (*version)() = dlsym(dlopen(v[1], RTLD_NOW), \"MPI_Get_library_version\"); $body }" |
        cc -w -include stdio.h -include dlfcn.h -xc - -o late -ldl
    echo '__thread char name[4096] __attribute__((tls_model("initial-exec"))) = "profiler";
        int MPI_Get_library_version(char *t, int *n) { puts(name); return PMPI_Get_library_version(t, n); }' |
        cc -w -include stdio.h -I$mpich/include -include mpi.h -shared -fPIC -xc - -o profiler.so $libraries
    echo "int main() { int (*version)() = MPI_Get_library_version; $body }" |
        cc -w -include stdio.h -I$mpich/include -include mpi.h -xc - -xnone -o profiled ./profiler.so $libraries
"#;

#[test]
fn only_mpichs_libraries_are_replaced_however_they_are_found() {
    let script = r#"
        mpicc "$root/examples/ring.c" -o ring
        mpiexec --abi mpich -n 1 sh -c "./late libmpi.so.12; ./late $mpich/lib/libmpi.so; ./profiled; exec ./ring"
        mpiexec -x LD_AUDIT=/other.so --abi mpich -n 1 printenv LD_AUDIT 2>/dev/null | sed "s|$tree|TREE|""#;
    let Some(script) = with_mpich(&format!("{LOADERS}{script}")) else { return };
    assert_eq!(
        shell(&script).success(),
        "mpi-lite\nmpi-lite\nprofiler\nmpi-lite\nthe token went around 1 ranks and came back as 0\n\
         TREE/lib/mpi-lite/mpich/redirect.so:/other.so\n"
    );
    let uninstalled = run(command(MPI_LITE).args(["run", "--abi", "mpich", "true"]));
    assert!(uninstalled.status != Some(0) && uninstalled.stderr.contains("make install"), "{uninstalled:#?}");
}

#[test]
fn the_replacement_reaches_every_host_also_under_srun() {
    let script = r#"
        cc -w -I$mpich/include "$root/tests/c/portable.c" -o program $libraries
        mpiexec --abi mpich --launcher ssh --launcher-exec on -H node1,node2 ./program
        srun -N2 --mpi=pmi2 env LD_AUDIT="$tree/lib/mpi-lite/mpich/redirect.so" ./program"#;
    if let Some(script) = with_mpich(script).filter(|_| !lacks_cluster_with("slurmd")) {
        assert_eq!(cluster(&["--slurm"], &script).success(), "ok\nok\n");
    }
}

#[test]
fn constants_and_layouts_are_those_of_mpichs_header() {
    let table = mpi_lite_abi::entries(include_str!("../ffi/abi/src/bindings/mpich.txt"));
    let constants =
        table.iter().map(|(_, name, value)| format!("(long)(MPI_{name}) == (int){}", value.unwrap()));
    let fields = [
        ("count_lo", 0),
        ("count_hi_and_cancelled", 4),
        ("MPI_SOURCE", 8),
        ("MPI_TAG", 12),
        ("MPI_ERROR", 16),
    ]
    .map(|(field, at)| format!("offsetof(MPI_Status, {field}) == {at}"));
    let narrow = "Comm Datatype Errhandler Group Info Message Op Request Session Win Fint"
        .split(' ')
        .map(|name| (name, 4));
    let sizes = narrow.chain([("File", 8), ("Aint", 8), ("Count", 8), ("Offset", 8), ("Status", 20)]);
    let checks =
        constants.chain(fields).chain(sizes.map(|(name, size)| format!("sizeof(MPI_{name}) == {size}")));
    let checks: String = checks.map(|check| format!("if (!({check})) puts(\"{check}\");\n")).collect();
    let script = format!(
        "cc -I$mpich/include -include mpi.h -include stdio.h -include stddef.h -xc - <<'END'\nint main(void) {{\n{checks}}}\nEND\n./a.out"
    );
    assert!(table.len() > 250);
    if let Some(script) = with_mpich(&script) {
        assert_eq!(shell(&script).success(), "");
    }
}

#[test]
fn whatever_a_program_can_link_to_in_mpich_is_exported() {
    let Some(mpich) = mpich() else { return };
    let exports = |folder: &Path| -> BTreeSet<String> {
        let mut nm = command("nm");
        nm.args(["-D", "--defined-only", "--format=just-symbols", "libmpi.so.12", "libmpifort.so.12"]);
        run(nm.current_dir(folder)).success().lines().map(String::from).collect()
    };
    let is_public = |name: &&String| {
        let is_c = ["MPI_", "PMPI_", "MPIX_"].iter().any(|start| name.starts_with(start))
            && **name != name.to_uppercase();
        let is_fortran = ["mpi_", "pmpi_", "pmpir_"].iter().any(|start| name.starts_with(start))
            && name.ends_with('_')
            && !name.ends_with("__");
        let is_in_module = name.starts_with("__mpi_")
            && !["c_interface", "stream", "_c_", "_c2f08", "_f082c", "assign"]
                .iter()
                .any(|part| name.contains(part));
        is_c || is_fortran || is_in_module
    };
    let (theirs, ours) = (exports(&mpich.join("lib")), exports(&prefix().join("lib/mpi-lite/mpich")));
    assert!(theirs.iter().filter(is_public).count() > 3000);
    assert_eq!(Vec::from_iter(theirs.difference(&ours).filter(is_public)), Vec::<&String>::new());
}
