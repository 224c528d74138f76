//! What an ELF file asks of the dynamic loader, and where the loader would find it. Nothing is run.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{env, io};

use mpi_lite::Failure;
use object::elf::{DT_NEEDED, DT_RPATH, DT_RUNPATH, DynamicTag};
use object::read::elf::{Dyn, ElfFile64, SectionHeader};
use object::{Architecture, Endianness, Object, ObjectSection, ObjectSymbol, ReadCache, StringTable};

/// Where the loader looks last.
const SYSTEM_FOLDERS: [&str; 4] = ["/lib64", "/usr/lib64", "/lib", "/usr/lib"];

type Parsed<'a> = ElfFile64<'a, Endianness, &'a ReadCache<File>>;

/// A program, a shared library or an object file.
pub struct Binary {
    pub path: PathBuf,
    architecture: Architecture,
    /// The names of the libraries that it is linked with.
    pub needed: Vec<String>,
    /// The symbols that it takes from them.
    pub imports: Vec<String>,
    /// Those that it offers them.
    pub exports: Vec<String>,
    /// Folders that come before `LD_LIBRARY_PATH`, also for its libraries.
    pub rpath: Vec<PathBuf>,
    /// Folders that come after it.
    runpath: Vec<PathBuf>,
}

/// Reads just the parts that `look` asks for: a program can have gigabytes.
fn parse<R>(path: &Path, look: impl FnOnce(&Parsed) -> Result<R, Failure>) -> Result<R, Failure> {
    // Opening a pipe would block.
    if !path.metadata()?.is_file() {
        return Err("it is not a file".into());
    }
    let (mut file, mut start) = (File::open(path)?, [0; 4]);
    let _ = io::Read::read_exact(&mut file, &mut start);
    match &start {
        b"\x7fELF" => {}
        [b'#', b'!', ..] => return Err("it is a script. Name the binary that it starts".into()),
        _ => return Err("it is not an ELF program or shared library".into()),
    }
    let file = ReadCache::new(file);
    look(
        &Parsed::parse(&file)
            .map_err(|error| format!("it is damaged, or not for a 64-bit machine ({error})"))?,
    )
}

/// The dynamic section's entries with `tag`.
fn texts(elf: &Parsed, tag: DynamicTag) -> object::Result<Vec<String>> {
    let (endian, sections) = (elf.endian(), elf.elf_section_table());
    let Some((entries, strings)) = sections.dynamic(endian, elf.data())? else { return Ok(Vec::new()) };
    let strings = sections.section(strings)?.data(endian, elf.data())?;
    let strings = StringTable::new(strings, 0, strings.len() as u64);
    (entries.iter().filter(|entry| entry.tag(endian) == tag))
        .map(|entry| Ok(String::from_utf8_lossy(entry.string(endian, strings)?).into_owned()))
        .collect()
}

/// The names of the libraries that a file is linked with. Much quicker than [`Binary::read`].
pub fn needed(path: &Path) -> Result<Vec<String>, Failure> {
    parse(path, |elf| Ok(texts(elf, DT_NEEDED)?))
}

impl Binary {
    pub fn read(path: &Path) -> Result<Self, Failure> {
        parse(path, |elf| {
            let (endian, sections) = (elf.endian(), elf.elf_section_table());
            if sections.is_empty() {
                return Err("its section headers have been removed".into());
            }
            let dynamic = sections.dynamic(endian, elf.data())?;
            let real = path.canonicalize()?;
            let origin = real.parent().unwrap_or(&real).to_string_lossy();
            let folders = |lists: Vec<String>| -> Vec<PathBuf> {
                let expand =
                    |folder: &str| folder.replace("${ORIGIN}", &origin).replace("$ORIGIN", &origin).into();
                lists.iter().flat_map(|list| list.split(':')).map(expand).collect()
            };
            let (mut imports, mut exports) = (Vec::new(), Vec::new());
            for symbol in if dynamic.is_some() { elf.dynamic_symbols() } else { elf.symbols() } {
                let side = if symbol.is_undefined() { &mut imports } else { &mut exports };
                side.extend(symbol.name().ok().map(str::to_owned));
            }
            let runpath = folders(texts(elf, DT_RUNPATH)?);
            Ok(Self {
                path: path.to_owned(),
                architecture: elf.architecture(),
                needed: texts(elf, DT_NEEDED)?,
                imports,
                exports,
                rpath: if runpath.is_empty() { folders(texts(elf, DT_RPATH)?) } else { Vec::new() },
                runpath,
            })
        })
    }

    /// Finds one of its libraries. `inherited` is the `rpath` of those that led to this file.
    pub fn library(&self, name: &str, inherited: &[PathBuf]) -> Option<Self> {
        let rpath = self.rpath.iter().chain(inherited).filter(|_| self.runpath.is_empty()).cloned();
        let chosen = env::var_os("LD_LIBRARY_PATH").filter(|list| !list.is_empty());
        let folders =
            rpath.chain(chosen.iter().flat_map(env::split_paths)).chain(self.runpath.iter().cloned());
        // The loader's cache holds each library's whole path as a C string.
        let cache = fs::read("/etc/ld.so.cache").unwrap_or_default();
        let cached = cache.split(|&byte| byte == 0).map(|text| Path::new(OsStr::from_bytes(text)));
        (name.contains('/').then(|| PathBuf::from(name)).into_iter())
            .chain(folders.map(|folder| folder.join(name)))
            .chain(cached.filter(|file| file.is_absolute() && file.ends_with(name)).map(Path::to_owned))
            .chain(SYSTEM_FOLDERS.map(|folder| Path::new(folder).join(name)))
            .find_map(|file| Self::read(&file).ok().filter(|it| it.architecture == self.architecture))
    }

    /// Whether `text` is among its constants, which stripping leaves.
    pub fn mentions(&self, text: &str) -> bool {
        let search = |elf: &Parsed| {
            let constants = elf.section_by_name(".rodata").ok_or("no constants")?.data()?;
            Ok(memchr::memmem::find(constants, text.as_bytes()).is_some())
        };
        parse(&self.path, search).unwrap_or(false)
    }
}
