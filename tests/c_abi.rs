//! `mpi.h` and the library against the standard ABI, as MPICH ships it.

mod support;

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use support::{ROOT, SCRATCH, command, job, mpich, prefix, run};

/// In the MPI Forum's header, but not in MPICH's.
const BEYOND_MPICH: [&str; 2] = ["MPI_Precv_init_c", "MPI_Psend_init_c"];

/// Every `MPI_` and `PMPI_` name that a header defines or declares.
fn names_in(header: &Path) -> BTreeSet<String> {
    let text = run(command("cc").args(["-E", "-P", "-dD"]).arg(header)).success();
    let is_public = |word: &&str| {
        let is_tag = word.starts_with("MPI_ABI_") && !word.ends_with("VERSION") || word.ends_with("_t");
        let is_field = ["MPI_SOURCE", "MPI_TAG", "MPI_ERROR", "MPI_internal"].contains(word);
        (word.starts_with("MPI_") || word.starts_with("PMPI_"))
            && !is_tag
            && !is_field
            && *word != "MPI_H_ABI"
    };
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(is_public).map(String::from).collect()
}

#[test]
fn every_constant_type_and_signature_is_the_standard_one() {
    let Some(mpich) = mpich() else { return };
    let reference = mpich.join("include/mpi_abi.h");
    let names = names_in(&reference);
    assert!(names.len() > 1700, "only {} names were found", names.len());

    // A C++ type's mangled name spells out all of it, so equal output means equal declarations.
    let mut source = "#include <cstddef>\n#include <cstdio>\n#include <typeinfo>\nint main() {\n".to_owned();
    for name in &names {
        let is_constant = *name == name.to_uppercase();
        let (typed, value) =
            if is_constant { (format!("+{name}"), name.as_str()) } else { (name.clone(), "0") };
        source += &format!("printf(\"{name} %s %lld\\n\", typeid({typed}).name(), (long long){value});\n");
    }
    for field in ["MPI_SOURCE", "MPI_TAG", "MPI_ERROR", "MPI_internal"] {
        source += &format!("printf(\"{field} %zu\\n\", offsetof(MPI_Status, {field}));\n");
    }
    source += "printf(\"MPI_Status %zu %zu\\n\", sizeof(MPI_Status), alignof(MPI_Status));\n}\n";
    let program = Path::new(SCRATCH).join("describe-abi");
    fs::write(program.with_extension("cc"), source).unwrap();
    let describe = |header: &Path| {
        let mut build = command("c++");
        run(build.arg("-include").arg(header).arg(program.with_extension("cc")).arg("-o").arg(&program))
            .success();
        run(&mut command(&program)).success()
    };
    let (ours, theirs) = (describe(&prefix().join("include/mpi.h")), describe(&reference));
    for (ours, theirs) in ours.lines().zip(theirs.lines()) {
        assert_eq!(ours, theirs);
    }

    let is_function = |name: &&String| names.contains(&format!("P{name}"));
    let current =
        mpi_lite_abi::functions().into_iter().filter(|function| !function.area.starts_with("Removed"));
    let listed: BTreeSet<_> = current.map(|function| function.name).collect();
    assert_eq!(
        listed,
        names.iter().filter(is_function).cloned().chain(BEYOND_MPICH.map(String::from)).collect()
    );
}

#[test]
fn the_library_exports_every_function_and_nothing_else() {
    let library = prefix().join("lib/libmpi_lite.so");
    let symbols =
        run(command("nm").args(["-D", "--defined-only", "--format=just-symbols"]).arg(&library)).success();
    let exported: BTreeSet<_> = symbols.lines().map(String::from).collect();
    let functions = mpi_lite_abi::functions().into_iter();
    let listed: BTreeSet<_> =
        functions.flat_map(|function| [format!("P{}", function.name), function.name]).collect();
    assert_eq!(exported.symmetric_difference(&listed).collect::<Vec<_>>(), Vec::<&String>::new());
    assert!(run(command("readelf").arg("-d").arg(library)).success().contains("soname: [libmpi_abi.so.1]"));
}

#[test]
fn a_program_built_for_mpich_runs_through_the_library_path_alone() {
    let Some(mpich) = mpich() else { return };
    let (program, libraries) = (Path::new(SCRATCH).join("built-for-mpich"), mpich.join("lib"));
    let mut build = command("cc");
    build
        .arg(Path::new(ROOT).join("tests/c/environment.c"))
        .arg("-DMPI_ABI")
        .arg("-I")
        .arg(mpich.join("include"));
    build.arg("-L").arg(&libraries).arg(format!("-Wl,-rpath-link,{}", libraries.display()));
    run(build.args(["-lmpi_abi", "-Wl,--allow-shlib-undefined", "-o"]).arg(&program)).success();
    assert_eq!(run(job(2, "shm", program).env("LD_LIBRARY_PATH", prefix().join("lib"))).success(), "ok\n");
}

#[test]
fn the_header_is_clean_in_old_and_new_dialects() {
    for (compiler, language, standard) in
        [("mpicc", "c", "c99"), ("mpicc", "c", "c2x"), ("mpicxx", "c++", "c++11")]
    {
        let mut check = command(prefix().join("bin").join(compiler));
        check.args([
            "-fsyntax-only",
            "-Wall",
            "-Wextra",
            "-pedantic",
            "-Werror",
            &format!("-std={standard}"),
        ]);
        run(check.args(["-x", language]).arg(Path::new(ROOT).join("examples/ring.c"))).success();
    }
}

#[test]
fn the_subset_page_lists_every_function_on_its_side() {
    let page = fs::read_to_string(Path::new(ROOT).join("docs/subset.md")).unwrap();
    let (inside, outside) = page.split_once("## Outside the subset").unwrap();
    let functions = mpi_lite_abi::functions();
    for area in functions.chunk_by(|one, next| one.area == next.area) {
        let names: Vec<_> =
            area.iter().map(|function| &function.name[4..]).filter(|name| !name.ends_with("_c")).collect();
        let row = format!("| {} | `{}` |\n", area[0].area, names.join("` `"));
        assert!(
            if area[0].in_subset { inside } else { outside }.contains(&row),
            "the page lacks this row:\n{row}"
        );
    }
}
