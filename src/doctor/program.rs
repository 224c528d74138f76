//! Which MPI a binary was built for, and which of its calls mpi-lite lacks.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::env;
use std::path::{Path, PathBuf};

use mpi_lite::Failure;
use serde::Serialize;

use super::elf::{self, Binary};
use super::finding::{Finding, Level};
use super::locate::{installed, on_path};

const STANDARD_LIBRARY: &str = "libmpi_abi.so.1";
/// Text that only mpi-lite's code has.
const OWN_MARK: &str = "MPI_LITE_TRANSPORT";
/// Text that, with the name of a call, gives away another MPI in a stripped, static program.
const FOREIGN_MARKS: [&str; 2] = ["MPIR_CVAR_", "OMPI_MCA_"];
/// Text in an MPI that speaks PMI-1 itself, or loads a library for it at run time.
const PMI_MARKS: [&str; 2] = ["PMI_FD", "libpmi.so"];

const FORTRAN: &str = "Fortran bindings";
const NOT_STANDARD: &str = "Extensions and removed calls";

/// What a binary was built for. Where files disagree, the last in this order decides.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Flavour {
    None,
    /// The Rust crate.
    BuiltIn,
    StandardAbi,
    Unknown,
    Static,
    Mpich,
    OpenMpi,
}

impl Flavour {
    pub fn name(self) -> &'static str {
        match self {
            Self::None => "no MPI",
            Self::BuiltIn => "mpi-lite, which is built in",
            Self::StandardAbi => "the MPI 5.0 standard ABI",
            Self::Unknown => "an unknown MPI",
            Self::Static => "another MPI, linked statically",
            Self::Mpich => "MPICH's own ABI (MPICH, Intel MPI, MVAPICH, Cray MPI)",
            Self::OpenMpi => "Open MPI",
        }
    }

    /// `None` if the library is no part of an MPI.
    fn of_library(name: &str) -> Option<Self> {
        let name = name.rsplit('/').next()?;
        let (stem, version) = name.split_once(".so")?;
        let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| stem.starts_with(prefix));
        Some(match (stem, version) {
            _ if name == STANDARD_LIBRARY => Self::StandardAbi,
            ("libmpi", ".20" | ".40") | ("libmpi_cxx" | "libmpi_mpifh" | "libmpi_ibm", _) => Self::OpenMpi,
            _ if starts(&["libmpi_usempi"]) => Self::OpenMpi,
            ("libmpi", ".12") | ("libmpicxx", _) => Self::Mpich,
            _ if starts(&["libmpich", "libmpifort", "libmpi_cray", "libmpi_gnu", "libmpi_intel"]) => {
                Self::Mpich
            }
            ("libmpi" | "libmpi_abi", _) => Self::Unknown,
            _ => return None,
        })
    }
}

/// An MPI library that the program or one of its libraries is linked with.
#[derive(Serialize)]
pub struct Link {
    pub name: String,
    pub needed_by: String,
    /// What the loader would pick in this environment.
    pub file: Option<String>,
    pub is_mpi_lite: bool,
    #[serde(skip)]
    mpi: Flavour,
    /// `LD_LIBRARY_PATH` cannot change the pick.
    #[serde(skip)]
    is_pinned: bool,
}

/// A call that mpi-lite lacks.
#[derive(Serialize)]
pub struct Call {
    pub name: String,
    pub area: &'static str,
    pub called_by: BTreeSet<String>,
}

#[derive(Serialize)]
pub struct Program {
    pub program: String,
    pub built_for: Flavour,
    pub mpi_libraries: Vec<Link>,
    pub calls_in_subset: Vec<String>,
    pub calls_outside_subset: Vec<Call>,
    pub(super) findings: Vec<Finding>,
}

/// What a program and the libraries that it loads take from MPI.
#[derive(Default)]
struct Uses {
    links: Vec<Link>,
    /// Each call, with the files that make it.
    calls: BTreeMap<String, BTreeSet<String>>,
    has_open_mpi_symbols: bool,
    missing_libraries: Vec<String>,
}

impl Uses {
    /// Visits libraries in the loader's order, each once, but not what an MPI itself needs.
    fn of(program: Binary) -> Self {
        let (mut uses, mut seen) = (Self::default(), BTreeSet::new());
        let mut queue = VecDeque::from([(program, Vec::new())]);
        while let Some((binary, inherited)) = queue.pop_front() {
            let user = binary.path.file_name().unwrap_or_default().to_string_lossy().into_owned();
            for call in binary.imports.iter().filter_map(|symbol| call_name(symbol)) {
                uses.calls.entry(call).or_default().insert(user.clone());
            }
            // A program holds its own copies of the handles that it uses.
            uses.has_open_mpi_symbols |=
                binary.imports.iter().chain(&binary.exports).any(|it| it.starts_with("ompi_mpi_"));
            let rpath = [&binary.rpath[..], &inherited].concat();
            for name in binary.needed.iter().filter(|&name| seen.insert(name.clone())) {
                match (Flavour::of_library(name), binary.library(name, &inherited)) {
                    (Some(mpi), found) => uses.links.push(Link {
                        name: name.clone(),
                        needed_by: user.clone(),
                        is_mpi_lite: found.as_ref().is_some_and(|library| library.mentions(OWN_MARK)),
                        is_pinned: rpath.iter().any(|folder| folder.join(name).exists()),
                        file: found.map(|library| library.path.display().to_string()),
                        mpi,
                    }),
                    (None, Some(library)) => queue.push_back((library, rpath.clone())),
                    (None, None) => uses.missing_libraries.push(name.clone()),
                }
            }
        }
        uses
    }
}

/// The call behind a symbol such as `PMPI_Send`, `MPIX_Query_cuda_support` or Fortran's `mpi_send_`.
fn call_name(symbol: &str) -> Option<String> {
    let name = symbol.strip_prefix(['P', 'p']).unwrap_or(symbol);
    let is_fortran = name.starts_with("mpi_") && name.ends_with('_');
    (name.starts_with("MPI_") || name.starts_with("MPIX_") || is_fortran).then(|| name.to_owned())
}

/// A bare name is looked up as `mpi-lite run` would: on `PATH`, then here.
fn locate(name: &Path) -> PathBuf {
    let is_bare = !name.as_os_str().as_encoded_bytes().contains(&b'/');
    on_path(name).filter(|_| is_bare).unwrap_or(name.to_owned())
}

pub fn examine(name: &Path) -> Result<Program, Failure> {
    let path = locate(name);
    let binary =
        Binary::read(&path).map_err(|error| format!("cannot examine {}: {error}", path.display()))?;
    let built_in = match () {
        _ if binary.mentions(OWN_MARK) => Flavour::BuiltIn,
        _ if binary.exports.iter().any(|symbol| symbol == "PMPI_Init") => Flavour::Static,
        _ if binary.mentions("MPI_Comm_rank") && FOREIGN_MARKS.iter().any(|mark| binary.mentions(mark)) => {
            Flavour::Static
        }
        _ => Flavour::None,
    };
    let uses = Uses::of(binary);
    let built_for = match uses.links.iter().map(|link| link.mpi).max() {
        _ if uses.has_open_mpi_symbols && built_in != Flavour::Static => Flavour::OpenMpi,
        Some(linked) => linked,
        None if uses.calls.is_empty() => built_in,
        None => Flavour::Unknown,
    };

    let mut program = Program {
        program: path.display().to_string(),
        built_for,
        mpi_libraries: uses.links,
        calls_in_subset: Vec::new(),
        calls_outside_subset: Vec::new(),
        findings: Vec::new(),
    };
    program.sort_calls(uses.calls);
    program.advise(&uses.missing_libraries);
    Ok(program)
}

/// Why the ranks of the program in `file` would each run alone under `mpi-lite run`, if its own libraries tell.
///
/// Every launch asks, so symbols and libraries are read only once another MPI has been found.
pub fn why_it_cannot_join(file: &Path) -> Option<String> {
    let needed = elf::needed(file).ok()?;
    let libraries = needed.iter().filter_map(|name| Some((Flavour::of_library(name)?, name)));
    let (mpi, name) = libraries.max().filter(|(mpi, _)| *mpi != Flavour::StandardAbi)?;
    let binary = Binary::read(file).ok()?;
    let is_init = |call: String| call.to_ascii_lowercase().starts_with("mpi_init");
    if !binary.imports.iter().filter_map(|symbol| call_name(symbol)).any(is_init) {
        return None;
    }
    // Open MPI mentions PMI-1 only to warn of it.
    if mpi != Flavour::OpenMpi && may_speak_pmi(binary.library(name, &[])?, &binary.rpath) {
        return None;
    }
    Some(format!(
        "{} was built for {} ({name}), which cannot join this job: each rank would run alone. \
         Rebuild it with {}, or start it with that MPI's own mpiexec",
        file.display(),
        if mpi == Flavour::OpenMpi { mpi.name() } else { "an MPI without PMI-1" },
        mpicc(),
    ))
}

/// Whether an MPI library, or one that it needs, looks for a PMI-1 launcher. One that is not found may.
fn may_speak_pmi(library: Binary, inherited: &[PathBuf]) -> bool {
    let (mut queue, mut seen) = (VecDeque::from([library]), BTreeSet::new());
    while let Some(binary) = queue.pop_front() {
        if PMI_MARKS.iter().any(|mark| binary.mentions(mark)) {
            return true;
        }
        for name in binary.needed.iter().filter(|&name| seen.insert(name.clone())) {
            let Some(library) = binary.library(name, inherited) else { return true };
            queue.push_back(library);
        }
    }
    false
}

fn mpicc() -> String {
    installed("bin/mpicc").map_or("mpi-lite's mpicc".into(), |file| file.display().to_string())
}

impl Program {
    fn sort_calls(&mut self, calls: BTreeMap<String, BTreeSet<String>>) {
        let functions: HashMap<_, _> =
            mpi_lite_abi::functions().into_iter().map(|it| (it.name.clone(), it)).collect();
        let header = mpi_lite_abi::header();
        let is_macro = |name| ["(", " "].iter().any(|next| header.contains(&format!("#define {name}{next}")));
        for (name, called_by) in calls {
            let area = match functions.get(&name) {
                Some(function) if function.in_subset => {
                    self.calls_in_subset.push(name);
                    continue;
                }
                Some(function) => function.area,
                // What is a symbol in another MPI may be a macro here.
                None if is_macro(name.clone()) => continue,
                None if name.starts_with("mpi_") => FORTRAN,
                None => NOT_STANDARD,
            };
            self.calls_outside_subset.push(Call { name, area, called_by });
        }
    }

    fn advise(&mut self, missing_libraries: &[String]) {
        let lacks = |area| self.calls_outside_subset.iter().any(|call| call.area == area);
        let mut findings = Vec::from_iter(match self.built_for {
            _ if lacks(FORTRAN) => Some(Level::Problem.finding(
                "It calls MPI from Fortran, which mpi-lite does not support. Keep the MPI that it was built for.",
            )),
            Flavour::None => Some(Level::Warning.finding(
                "It makes no MPI call that can be seen. If it loads MPI later, as Python does, name that module's .so file.",
            )),
            Flavour::BuiltIn => None,
            Flavour::StandardAbi => self.mpi_libraries.iter().find(|link| !link.is_mpi_lite).map(redirection),
            _ => Some(Level::Problem.finding(self.rebuilding())),
        });
        if lacks(NOT_STANDARD) {
            findings.push(Level::Problem.finding("mpi-lite's mpi.h and library have no extensions or removed calls. Take those out of the source."));
        }
        if self.calls_outside_subset.iter().any(|call| ![FORTRAN, NOT_STANDARD].contains(&call.area)) {
            findings.push(Level::Warning.finding(
                "Calls outside the subset link and load, but fail if a run reaches them. Turn off the features that make them.",
            ));
        }
        if !missing_libraries.is_empty() {
            findings.push(Level::Problem.finding(format!(
                "The loader would not find {}, so any MPI calls there are not listed. Add the folder to LD_LIBRARY_PATH.",
                missing_libraries.join(", ")
            )));
        }
        self.findings = findings;
    }

    fn rebuilding(&self) -> String {
        let mpicc = mpicc();
        // A library that needs rebuilding is easily overlooked.
        let users: BTreeSet<_> = self
            .mpi_libraries
            .iter()
            .filter(|link| link.mpi != Flavour::StandardAbi)
            .map(|link| &*link.needed_by)
            .collect();
        let what = if users.is_empty() { "it".to_owned() } else { Vec::from_iter(users).join(" and ") };
        format!(
            "It cannot use mpi-lite as it is. Rebuild {what}, and any library of its own that calls MPI, with {mpicc}."
        )
    }
}

/// How to make a program of the standard ABI load mpi-lite.
fn redirection(link: &Link) -> Finding {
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
