//! What to do so that a program runs on mpi-lite.

use std::collections::BTreeSet;
use std::env;
use std::path::Path;

use mpi_lite::Failure;

use super::finding::{Finding, Level};
use super::locate::{command, installed};
use super::program::{Flavour, MpiLibrary, NOT_STANDARD, Program, inspect, is_translated};

/// The standard ABI's library, under the name that some releases of MPICH give it.
const MISNAMED_LIBRARY: &str = "libmpi_abi.so.0";

pub fn examine(name: &Path) -> Result<Program, Failure> {
    let program = inspect(name)?;
    Ok(Program { findings: advise(&program), ..program })
}

fn advise(program: &Program) -> Vec<Finding> {
    let (links, lacking) = (&program.mpi_libraries, &program.calls_outside_subset);
    let is_translated =
        program.built_for == Flavour::Mpich && links.iter().all(|link| is_translated(&link.name));
    let mut findings = Vec::from_iter(match program.built_for {
        Flavour::None => Some(Level::Warning.finding(
            "It makes no MPI call that can be seen. If it loads MPI later, as Python does, name that module's .so file.",
        )),
        Flavour::BuiltIn => None,
        Flavour::StandardAbi => links.iter().find(|link| !link.is_mpi_lite).map(redirection),
        _ if is_translated => Some(translation(&program.program)),
        _ if links.iter().any(|link| link.name == MISNAMED_LIBRARY) => Some(renaming()),
        _ => Some(rebuilding(links)),
    });
    // The translation of MPICH's ABI exports its extensions.
    let is_absent = |area| area == NOT_STANDARD && !is_translated;
    if lacking.iter().any(|call| is_absent(call.area)) {
        findings.push(
            Level::Problem
                .finding("mpi-lite's mpi.h and library have no extensions. Take those out of the source."),
        );
    }
    if lacking.iter().any(|call| !is_absent(call.area)) {
        findings.push(Level::Warning.finding(
            "Calls outside the subset link and load, but fail if a run reaches them. Turn off the features that make them.",
        ));
    }
    if !program.missing_libraries.is_empty() {
        findings.push(Level::Problem.finding(format!(
            "The loader would not find {}, so any MPI calls there are not listed. Add the folder to LD_LIBRARY_PATH.",
            program.missing_libraries.join(", ")
        )));
    }
    findings
}

fn translation(file: &str) -> Finding {
    let is_library = Path::new(file).file_name().is_some_and(|name| name.to_string_lossy().contains(".so"));
    Level::Warning.finding(format!(
        "It needs no rebuild, but would load another MPI. Run it with {} --abi mpich {}",
        command("mpiexec"),
        if is_library { "PROGRAM" } else { file }
    ))
}

fn renaming() -> Finding {
    Level::Problem.finding(format!(
        "It asks for {MISNAMED_LIBRARY}, but the standard ABI's library is libmpi_abi.so.1. MPICH 5.0.0 and 5.0.1 \
         use that name when built from source. If one of those built it, run `patchelf --replace-needed \
         {MISNAMED_LIBRARY} libmpi_abi.so.1` on each file that loads it, and ask the doctor again. An older MPICH \
         has only a draft of the ABI: then rebuild it with {}.",
        command("mpicc")
    ))
}

fn rebuilding(links: &[MpiLibrary]) -> Finding {
    // A library that needs rebuilding is easily overlooked.
    let users: BTreeSet<_> =
        links.iter().filter(|link| link.mpi != Flavour::StandardAbi).map(|link| &*link.needed_by).collect();
    let what = if users.is_empty() { "it".to_owned() } else { Vec::from_iter(users).join(" and ") };
    Level::Problem.finding(format!(
        "It cannot use mpi-lite as it is. Rebuild {what}, and any library of its own that calls MPI, with {} or the \
         mpifort beside it.",
        command("mpicc")
    ))
}

/// How to make a program of the standard ABI load mpi-lite.
fn redirection(link: &MpiLibrary) -> Finding {
    let folder = installed("lib/libmpi_lite.so").and_then(|file| Some(file.parent()?.display().to_string()));
    let folder = folder.unwrap_or("PREFIX/lib".to_owned());
    let setting = match env::var_os("LD_LIBRARY_PATH") {
        _ if link.is_pinned => {
            format!("LD_PRELOAD={folder}/libmpi_lite.so (its RPATH overrides LD_LIBRARY_PATH)")
        }
        Some(_) => format!("LD_LIBRARY_PATH={folder}:$LD_LIBRARY_PATH"),
        None => format!("LD_LIBRARY_PATH={folder}"),
    };
    let (level, fault) = match link.file {
        Some(_) => (Level::Warning, "would load another MPI"),
        None => (Level::Problem, "would not find the library"),
    };
    level.finding(format!("It needs no rebuild, but {fault}. Run it with {setting}"))
}
