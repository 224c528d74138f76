//! Which MPI a binary was built for, and which of its calls mpi-lite lacks.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::path::{Path, PathBuf};

use mpi_lite::Failure;
use serde::Serialize;

use super::elf::{self, Binary};
use super::finding::Finding;
use super::locate::{command, on_path};

const STANDARD_LIBRARY: &str = "libmpi_abi.so.1";
const OWN_FORTRAN_LIBRARY: &str = "libmpi_lite_fortran.so";
/// Text that only mpi-lite's code has.
const OWN_MARK: &str = "MPI_LITE_TRANSPORT";
/// Text that, with the name of a call, gives away another MPI in a stripped, static program.
const FOREIGN_MARKS: [&str; 2] = ["MPIR_CVAR_", "OMPI_MCA_"];
/// Text in an MPI that speaks PMI-1 itself, or loads a library for it at run time.
const PMI_MARKS: [&str; 2] = ["PMI_FD", "libpmi.so"];

/// The area of a call that the MPI standard does not have.
pub(super) const NOT_STANDARD: &str = "Extensions";
/// The ends of the names of Fortran's procedures that C does not have.
const FORTRAN_ONLY: [&str; 6] = ["_fn", "_fn_null", "_sizeof", "_f_sync_reg", "_f2f08", "_f082f"];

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
            _ if [STANDARD_LIBRARY, OWN_FORTRAN_LIBRARY].contains(&name) => Self::StandardAbi,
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
pub struct MpiLibrary {
    pub name: String,
    pub needed_by: String,
    /// What the loader would pick in this environment.
    pub file: Option<String>,
    pub is_mpi_lite: bool,
    #[serde(skip)]
    pub(super) mpi: Flavour,
    /// `LD_LIBRARY_PATH` cannot change the pick.
    #[serde(skip)]
    pub(super) is_pinned: bool,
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
    pub mpi_libraries: Vec<MpiLibrary>,
    pub calls_in_subset: Vec<String>,
    pub calls_outside_subset: Vec<Call>,
    pub(super) findings: Vec<Finding>,
    #[serde(skip)]
    pub(super) missing_libraries: Vec<String>,
}

/// What a program and the libraries that it loads take from MPI.
#[derive(Default)]
struct Uses {
    links: Vec<MpiLibrary>,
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
                    (Some(mpi), found) => uses.links.push(MpiLibrary {
                        name: name.clone(),
                        needed_by: user.clone(),
                        is_mpi_lite: found
                            .as_ref()
                            .is_some_and(|library| name == OWN_FORTRAN_LIBRARY || library.mentions(OWN_MARK)),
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

/// The C name of the call behind a symbol such as `PMPI_Send`, `MPIX_Query_cuda_support` or Fortran's `mpi_send_`.
fn call_name(symbol: &str) -> Option<String> {
    let name = symbol.strip_prefix(['P', 'p']).unwrap_or(symbol);
    let Some(fortran) =
        name.strip_prefix("mpi_").or(name.strip_prefix("mpir_")).and_then(|it| it.strip_suffix('_'))
    else {
        return (name.starts_with("MPI_") || name.starts_with("MPIX_")).then(|| name.to_owned());
    };
    let procedure = ["_f08ts", "_f08", "_cptr"].iter().fold(fortran, |name, end| name.trim_end_matches(end));
    let (initial, rest) = procedure.split_at_checked(1)?;
    let name = format!("MPI_{}{rest}", initial.to_uppercase());
    let is_fortran_only =
        FORTRAN_ONLY.iter().any(|end| name.to_lowercase().trim_end_matches("_c").ends_with(end));
    (!is_fortran_only).then_some(name)
}

/// A bare name is looked up as `mpi-lite run` would: on `PATH`, then here.
fn locate(name: &Path) -> PathBuf {
    let is_bare = !name.as_os_str().as_encoded_bytes().contains(&b'/');
    on_path(name).filter(|_| is_bare).unwrap_or(name.to_owned())
}

/// All but the findings, which are the job of `advice.rs`.
pub(super) fn inspect(name: &Path) -> Result<Program, Failure> {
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
        missing_libraries: uses.missing_libraries,
    };
    program.sort_calls(uses.calls);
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
         {}Rebuild it with {}, or start it with that MPI's own mpiexec",
        file.display(),
        if mpi == Flavour::OpenMpi { mpi.name() } else { "an MPI without PMI-1" },
        if is_translated(name) { "Pass --abi mpich to run it on mpi-lite. Or else: " } else { "" },
        command("mpicc"),
    ))
}

/// Whether `--abi mpich` replaces this library, or it works on top of the replacement, as the C++ bindings do.
pub(super) fn is_translated(library: &str) -> bool {
    let stem = library.rsplit('/').next().and_then(|name| name.strip_suffix(".so.12"));
    ["libmpi", "libmpifort", "libmpicxx", "libmpich", "libmpichfort", "libmpichcxx"].map(Some).contains(&stem)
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
                None => NOT_STANDARD,
            };
            self.calls_outside_subset.push(Call { name, area, called_by });
        }
    }
}
