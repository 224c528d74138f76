//! One frame of a stack, with as much of a name as could be found.

use std::fmt;
use std::path::Path;

use crate::module::is_library;
use crate::text::Printable;

/// The crates of which a program's author has written no line.
const FOREIGN_CRATES: [&str; 9] = [
    "mpi_lite",
    "mpi_lite_io",
    "mpi_lite_profile",
    "mpi_lite_stack",
    "mpi_lite_transport",
    "backtrace",
    "std",
    "core",
    "alloc",
];
/// How the symbols of C++'s library begin.
const CPP_LIBRARY: [&str; 5] = ["_ZSt", "_ZNSt", "_ZNKSt", "_ZN9__gnu_cxx", "_ZNK9__gnu_cxx"];
/// In letters. A name in C++ can fill a screen.
const LONGEST_NAME: usize = 100;

/// A function, and the place in it. It prints as `step at solver.c:42`, or without debug information as
/// `step (solver+0x11a9)`.
#[derive(Clone, Debug, Default)]
pub struct Frame {
    pub(crate) function: Option<String>,
    /// The function's name before demangling, which shows its language.
    pub(crate) symbol: String,
    /// `FILE:LINE`.
    pub(crate) source: Option<String>,
    /// The path of the program or library. It is empty for Python and for generated code.
    pub(crate) binary: String,
    pub(crate) offset: u64,
}

impl Frame {
    pub(crate) fn name(&self) -> &str {
        self.function.as_deref().unwrap_or_default()
    }

    pub(crate) fn binary_name(&self) -> &str {
        self.binary.rsplit('/').next().unwrap_or_default()
    }

    /// Rust's older mangling is that of C++, with a hash as the last part of the path.
    fn is_rust(&self) -> bool {
        let is_hash = |rest: &str| rest.find('E') == Some(16);
        self.symbol.starts_with("_R")
            || self.symbol.rsplit_once("17h").is_some_and(|(_, rest)| is_hash(rest))
            || self.source.as_ref().is_some_and(|source| source.contains(".rs:"))
    }

    /// The first word of the first path in a Rust name, as `core` is in `<T as core::convert::Into<U>>::into`.
    pub(crate) fn crate_name(&self) -> Option<&str> {
        self.name().split_once("::").filter(|_| self.is_rust())?.0.rsplit(['<', ' ', '&']).next()
    }

    /// Whether it is mpi-lite's, or that of the language's own library.
    pub(crate) fn is_foreign(&self) -> bool {
        let source = self.source.as_deref().unwrap_or_default();
        // With `debug = "line-tables-only"`, names have no path.
        let is_our_source = source.rsplit_once("/src/").is_some_and(|(package, _)| {
            let name = package.rsplit('/').next().unwrap_or_default();
            let name = name.trim_end_matches(|letter: char| letter.is_ascii_digit() || "-.".contains(letter));
            ["stack", "profile"].iter().chain(&FOREIGN_CRATES).any(|known| name.replace('-', "_") == *known)
        });
        is_library(self.binary.as_bytes())
            || self.crate_name().is_some_and(|name| FOREIGN_CRATES.contains(&name))
            || self.name().starts_with("__rust")
            || source.starts_with("/rustc/")
            || CPP_LIBRARY.iter().any(|start| self.symbol.starts_with(start))
            || source.contains("/include/c++/")
            || is_our_source
                && source.contains(".rs:")
                && !self.name().split('<').next().is_some_and(|it| it.contains("::"))
    }
}

impl fmt::Display for Frame {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place = match (self.binary_name(), self.offset) {
            ("", address) => format!("{address:#x}"),
            (name, offset) => format!("{name}+{offset:#x}"),
        };
        let name = self.function.as_ref().map(|name| match name.char_indices().nth(LONGEST_NAME) {
            Some((end, _)) => format!("{}...", &name[..end]),
            None => name.clone(),
        });
        let text = match (name, &self.source) {
            (name, Some(source)) => {
                let here = std::env::current_dir().ok().filter(|here| here.parent().is_some());
                let near = here.and_then(|here| Path::new(source).strip_prefix(here).ok()?.to_str());
                format!("{} at {}", name.unwrap_or(place), near.unwrap_or(source))
            }
            (Some(name), None) => format!("{name} ({place})"),
            (None, None) => place,
        };
        Printable(text.as_bytes()).fmt(out)
    }
}

#[test]
fn only_rust_has_crates() {
    for (symbol, function, is_foreign) in [
        ("_Z4swapiRSt6vectorIiSaIiEE", "swap(int, std::vector<int, std::allocator<int> >&)", false),
        ("_ZN4core3sumEv", "core::sum()", false),
        ("__alloc_MOD_grow", "alloc::grow", false),
        ("_ZNSt6thread4joinEv", "std::thread::join()", true),
        ("_ZN4core3mem4swap17h0123456789abcdefE.llvm.42", "core::mem::swap", true),
        ("_RNvNtCs1_4core3mem4swap", "core::mem::swap", true),
    ] {
        let frame = Frame { function: Some(function.into()), symbol: symbol.into(), ..Frame::default() };
        assert_eq!(frame.is_foreign(), is_foreign, "{function}");
    }
}
