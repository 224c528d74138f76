//! Functions and source lines, from a file's DWARF or else from its symbols.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fs::{self, File};

use addr2line::Context;
use addr2line::gimli::{DwarfSections, EndianSlice, NativeEndian};
use memmap2::Mmap;
use object::read::elf::ElfFile64;
use object::{CompressionFormat, Object, ObjectSection, ObjectSymbol, SymbolKind};

use crate::frame::Frame;
use crate::module::fingerprint;
use crate::text::Binary;

type Elf<'a> = ElfFile64<'a, object::NativeEndian>;

/// Gives each offset its frames: any inlined functions, and then the one that holds them.
/// It does nothing unless this host has the very build that the rank runs, since wrong lines are worse than none.
pub fn look_up(binary: Binary, frames: &mut BTreeMap<u64, Vec<Frame>>) -> Option<()> {
    fs::metadata(binary.path).ok().filter(fs::Metadata::is_file)?;
    // SAFETY: the bytes are only read. Programs run from such a mapping, so linkers replace a file and do not change it.
    let bytes = unsafe { Mmap::map(&File::open(binary.path).ok()?) }.ok()?;
    let elf = Elf::parse(&bytes).ok()?;
    (elf.build_id().ok()?.map_or(0, fingerprint) == binary.fingerprint).then_some(())?;

    let sections =
        DwarfSections::load(|id| Ok::<_, ()>(section(&elf, id.name()).unwrap_or_default())).ok()?;
    let lines = Context::from_dwarf(sections.borrow(|bytes| EndianSlice::new(bytes, NativeEndian))).ok();
    for (&offset, frames) in frames {
        let bare = Frame { binary: binary.path.to_owned(), offset, ..Frame::default() };
        let mut found = lines.as_ref().and_then(|lines| lines.find_frames(offset).skip_all_loads().ok());
        while let Some(Ok(Some(frame))) = found.as_mut().map(|found| found.next()) {
            let symbol = frame.function.and_then(|name| Some(name.raw_name().ok()?.into_owned()));
            let source = frame.location.and_then(|at| Some(format!("{}:{}", at.file?, at.line?)));
            frames.push(Frame { symbol: symbol.unwrap_or_default(), source, ..bare.clone() });
        }
        let mut outermost = frames.pop().unwrap_or(bare);
        if outermost.symbol.is_empty() {
            outermost.symbol = symbol(&elf, offset).unwrap_or_default().to_owned();
        }
        frames.push(outermost);
        for frame in frames.iter_mut().filter(|frame| !frame.symbol.is_empty()) {
            frame.function = Some(demangle(&frame.symbol));
        }
    }
    Some(())
}

fn section<'a>(elf: &Elf<'a>, name: &str) -> Option<Cow<'a, [u8]>> {
    let stored = elf.section_by_name(name)?.compressed_data().ok()?;
    match stored.format {
        CompressionFormat::None => Some(stored.data.into()),
        CompressionFormat::Zlib => {
            miniz_oxide::inflate::decompress_to_vec_zlib(stored.data).ok().map(Cow::from)
        }
        _ => None,
    }
}

/// In a stripped file the nearest symbol is another function's, so its size must cover the offset.
fn symbol<'a>(elf: &Elf<'a>, offset: u64) -> Option<&'a str> {
    let mut symbols = elf.symbols().chain(elf.dynamic_symbols());
    let symbol =
        symbols.find(|it| it.kind() == SymbolKind::Text && offset.wrapping_sub(it.address()) < it.size())?;
    symbol.name().ok()
}

fn demangle(name: &str) -> String {
    // This is how gfortran names a module's procedures.
    if let Some((module, procedure)) = name.strip_prefix("__").and_then(|rest| rest.split_once("_MOD_")) {
        return format!("{module}::{procedure}");
    }
    // A demangler would take a C function `f` for the type `float`.
    if name.starts_with('_') { addr2line::demangle_auto(name.into(), None).into() } else { name.to_owned() }
}
