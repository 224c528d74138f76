//! Build systems find the library in the tarball of `make dist`, wherever that is unpacked.

mod support;

use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::{fs, thread};

use support::{ROOT, SCRATCH, command, lacks, lock, run, skipped_without};

fn fresh_folder(name: &str) -> PathBuf {
    let folder = Path::new(SCRATCH).join("build-systems").join(name);
    let _ = fs::remove_dir_all(&folder);
    fs::create_dir_all(&folder).unwrap();
    folder
}

fn make(arguments: &[&str]) -> String {
    let profile = if cfg!(debug_assertions) { "PROFILE=dev" } else { "PROFILE=release" };
    let _turn = lock("prefix");
    run(command("make").args(["-s", "-C", ROOT, profile]).args(arguments)).success()
}

fn unpacked() -> &'static Path {
    static TREE: OnceLock<PathBuf> = OnceLock::new();
    TREE.get_or_init(|| {
        let (tarball, tree) = (Path::new(ROOT).join(make(&["dist"]).trim()), fresh_folder("unpacked"));
        run(command("tar").args(["--strip-components=1", "-xf"]).arg(tarball).arg("-C").arg(&tree)).success();
        assert!(fs::read_to_string(tree.join("README")).unwrap().contains("glibc 2."));
        tree
    })
}

/// Runs `recipe` on a copy of the project, with only the tree's `bin` added to `PATH`. It must leave `ring`.
fn builds(tool: &str, tree: &Path, recipe: &str) {
    if lacks(tool) {
        return;
    }
    let script = format!(
        r#"PATH=$1/bin:$PATH; cp -r "$2"/tests/build-systems/* "$2/examples/ring.c" .; ({recipe}) >&2; mpirun -np 3 ./ring"#
    );
    let mut shell = command("sh");
    shell
        .args(["-ec", &script, "sh"])
        .arg(tree)
        .arg(ROOT)
        .current_dir(fresh_folder(thread::current().name().unwrap_or(tool)));
    assert_eq!(
        run(shell.env_remove("LD_LIBRARY_PATH")).success(),
        "the token went around 3 ranks and came back as 3\n"
    );
}

#[test]
fn cmake_finds_it() {
    builds("cmake", unpacked(), "cmake . && make && ctest");
}

#[test]
fn meson_finds_it() {
    builds("meson", unpacked(), "meson setup out && meson compile -C out && cp out/ring .");
}

#[test]
fn cmake_and_meson_find_the_fortran_modules() {
    if skipped_without("gfortran", unpacked().join("include/mpi_f08.mod").exists()) {
        return;
    }
    let sources = r#"cp fortran/* "$2/examples/ring.f90" ."#;
    builds("cmake", unpacked(), &format!("{sources} && cmake . && make"));
    builds(
        "meson",
        unpacked(),
        &format!("{sources} && meson setup out && meson compile -C out && cp out/ring ."),
    );
}

#[test]
fn autoconf_finds_it() {
    builds("autoconf", unpacked(), "autoconf && ./configure && make CC=mpicc ring");
}

#[test]
fn pkg_config_finds_it() {
    let recipe =
        r#"cc ring.c -o ring $(PKG_CONFIG_PATH="$1/lib/pkgconfig" pkg-config --cflags --libs mpi-lite)"#;
    builds("pkg-config", unpacked(), recipe);
}

#[test]
fn a_staged_tree_with_an_awkward_path_builds_cxx() {
    let stage = fresh_folder("stage");
    make(&["install", &format!("DESTDIR={}", stage.display()), "PREFIX=/opt/Ann's mpi"]);
    let recipe = r#"mpicxx -x c++ -c ring.c && eval "$(mpicxx -show ring.o -o ring)""#;
    builds("c++", &stage.join("opt/Ann's mpi"), recipe);
}
