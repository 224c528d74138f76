//! Finding a program's file, and saying why the kernel refused to run it.

use std::env;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use object::read::elf::{ElfFile, FileHeader, ProgramHeader};
use object::{Endianness, ReadCache, elf};
use rustix::fs::{Access, access};
use serde::{Deserialize, Serialize};

/// Where the C library looks if `PATH` is not set.
const DEFAULT_PATH: &str = "/bin:/usr/bin";
/// The kernel reads this much of a `#!` line.
const LONGEST_SHEBANG: u64 = 256;
/// The kernel follows this many interpreters that are scripts themselves, and then one loader.
const MOST_INTERPRETERS: usize = 6;

/// One program of a job, as an agent is to start it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Executable {
    pub command: Vec<OsString>,
    /// Added to the agent's own; later entries win.
    pub environment: Vec<(OsString, OsString)>,
    pub directory: Option<OsString>,
    /// Absolute directories to search before `PATH`.
    pub search_path: Vec<OsString>,
}

/// Where a program was found.
#[derive(Clone)]
pub struct Found {
    /// Absolute, or relative to the working directory of its ranks.
    pub file: PathBuf,
    /// Its `argv[0]`, by which it can find its own file.
    pub name: OsString,
}

impl Executable {
    /// A variable as the ranks get it.
    fn variable(&self, name: &str) -> Option<OsString> {
        let chosen = self.environment.iter().rev().find(|(other, _)| other == name);
        chosen.map(|(_, value)| value.clone()).or_else(|| env::var_os(name))
    }

    /// The path by which this process reaches a rank's `file`.
    pub fn resolve(&self, file: &Path) -> PathBuf {
        Path::new(self.directory.as_deref().unwrap_or_default()).join(file)
    }

    /// Looks in the search path, on `PATH` and in the working directory. A file that may be run comes first.
    pub fn find(&self) -> Option<Found> {
        let name = self.command.first()?;
        let at = |file: PathBuf| Found { name: file.clone().into(), file };
        let mut places: Vec<_> = self.search_path.iter().map(|path| at(Path::new(path).join(name))).collect();
        if name.as_bytes().contains(&b'/') {
            places.push(at(name.into()));
        } else {
            let path = self.variable("PATH").unwrap_or(DEFAULT_PATH.into());
            places.extend(
                env::split_paths(&path).map(|path| Found { file: path.join(name), name: name.clone() }),
            );
            places.push(at(Path::new(".").join(name)));
        }
        let mut files = places.into_iter().filter(|place| self.resolve(&place.file).is_file());
        let may_run = |place: &Found| access(self.resolve(&place.file), Access::EXEC_OK).is_ok();
        files.clone().find(may_run).or_else(|| files.next())
    }

    /// What is wrong with the interpreter or the loader of `file`. The kernel's error blames `file` itself.
    pub fn interpreter_fault(&self, file: &Path) -> Option<String> {
        let (mut file, mut owner) = (self.resolve(file), "its".to_owned());
        access(&file, Access::EXEC_OK).ok()?;
        for _ in 0..MOST_INTERPRETERS {
            let script = interpreter(&file);
            let role = if script.is_some() { "#! line names" } else { "ELF header names the loader" };
            let next = script.or_else(|| loader(&file))?;
            file = self.resolve(&next);
            let fault = match access(&file, Access::EXEC_OK) {
                Ok(()) if file.is_file() => {
                    owner = format!("it needs {next:?}, whose");
                    continue;
                }
                _ if next.as_os_str().as_bytes().ends_with(b"\r") => {
                    "which ends in a carriage return: convert the file's CRLF line ends with dos2unix"
                }
                _ if file.exists() => "which is not an executable file",
                _ => "which does not exist on this host",
            };
            return Some(format!("{owner} {role} {next:?}, {fault}"));
        }
        None
    }
}

/// The first word of a script's `#!` line.
fn interpreter(file: &Path) -> Option<PathBuf> {
    let mut start = Vec::new();
    File::open(file).ok()?.take(LONGEST_SHEBANG).read_to_end(&mut start).ok()?;
    let line = start.strip_prefix(b"#!")?.split(|&byte| byte == b'\n').next()?;
    let word = line.split(|byte| b" \t".contains(byte)).find(|word| !word.is_empty())?;
    Some(OsStr::from_bytes(word).into())
}

/// The dynamic loader that an ELF program asks for.
fn loader(file: &Path) -> Option<PathBuf> {
    fn read<Header: FileHeader<Endian = Endianness>>(data: &ReadCache<File>) -> Option<PathBuf> {
        let elf = ElfFile::<Header, _>::parse(data).ok()?;
        let named = |segment: &Header::ProgramHeader| segment.interpreter(elf.endian(), data).ok().flatten();
        elf.elf_program_headers().iter().find_map(named).map(|name| OsStr::from_bytes(name).into())
    }
    let data = ReadCache::new(File::open(file).ok()?);
    read::<elf::FileHeader64<_>>(&data).or_else(|| read::<elf::FileHeader32<_>>(&data))
}
