//! Stacks with names, and which of their frames are worth showing.

use std::collections::BTreeMap;

use crate::frame::Frame;
use crate::symbols;
use crate::text::{self, Binary, Line};

/// The method of the Rust API behind each operation. With no debug information, an inlined method leaves no frame.
const METHODS: &[(&str, &str)] = &[
    ("MPI_Send", "Comm::send"),
    ("MPI_Ssend", "Comm::send_synchronous"),
    ("MPI_Recv", "Comm::receive"),
    ("MPI_Mprobe", "Comm::receive_vec"),
    ("MPI_Mrecv", "Comm::receive_vec"),
    ("MPI_Sendrecv", "Comm::send_receive"),
    ("MPI_Probe", "Comm::probe"),
    ("MPI_Iprobe", "Comm::try_probe"),
    ("MPI_Isend", "Comm::start_send"),
    ("MPI_Irecv", "Comm::start_receive"),
    ("MPI_Test", "Request::test"),
    ("MPI_Wait", "Request::wait"),
    ("MPI_Waitall", "Request::wait_all"),
    ("MPI_Waitany", "Request::wait_any"),
    ("MPI_Barrier", "Comm::barrier"),
    ("MPI_Bcast", "Comm::broadcast"),
    ("MPI_Gather", "Comm::gather"),
    ("MPI_Gatherv", "Comm::gather_vecs"),
    ("MPI_Scatter", "Comm::scatter"),
    ("MPI_Scatterv", "Comm::scatter_vecs"),
    ("MPI_Allgather", "Comm::allgather"),
    ("MPI_Allgatherv", "Comm::allgather_vecs"),
    ("MPI_Alltoall", "Comm::alltoall"),
    ("MPI_Alltoallv", "Comm::alltoall_vecs"),
    ("MPI_Reduce", "Comm::reduce"),
    ("MPI_Allreduce", "Comm::allreduce"),
    ("MPI_Reduce_scatter_block", "Comm::reduce_scatter_into"),
    ("MPI_Scan", "Comm::scan"),
    ("MPI_Exscan", "Comm::exclusive_scan"),
    ("MPI_Comm_dup", "Comm::duplicate"),
    ("MPI_Comm_split", "Comm::split"),
    ("MPI_Cart_create", "Comm::grid"),
    ("MPI_Cart_sub", "Grid::along"),
    ("MPI_Win_create", "Comm::window"),
    ("MPI_Win_lock", "Window::lock"),
    ("MPI_Put", "ExclusiveLock::put"),
    ("MPI_Get", "ExclusiveLock::get"),
    ("MPI_Accumulate", "SharedLock::accumulate"),
    ("MPI_Compare_and_swap", "SharedLock::compare_and_swap"),
    ("MPI_File_open", "File::open"),
    ("MPI_File_write_at_all", "File::write"),
    ("MPI_File_read_at_all", "File::read"),
    ("MPI_File_close", "File::close"),
    ("MPI_Finalize", "mpi_lite::run"),
];

/// A stack with names.
pub struct Trace {
    is_rust: bool,
    /// From the innermost to `main`.
    frames: Vec<Frame>,
}

/// Names the frames of stacks that any ranks have taken. It reads each program and library once.
pub fn resolve(stacks: &[&str]) -> Vec<Trace> {
    let mut binaries = BTreeMap::<Binary, BTreeMap<u64, Vec<Frame>>>::new();
    for line in stacks.iter().flat_map(|stack| text::read(stack)) {
        if let Line::Native(binary, offset) = line {
            binaries.entry(binary).or_default().entry(offset).or_default();
        }
    }
    binaries.iter_mut().for_each(|(&binary, frames)| _ = symbols::look_up(binary, frames));
    let name = |line| match line {
        Line::Native(binary, offset) => match &binaries[&binary][&offset][..] {
            [] => vec![Frame { binary: binary.path.to_owned(), offset, ..Frame::default() }],
            frames => frames.to_vec(),
        },
        Line::Python { function, source } => {
            vec![Frame { function: Some(function.into()), source: Some(source.into()), ..Frame::default() }]
        }
    };
    let trace = |stack| Trace {
        frames: without_start_up(text::read(stack).flat_map(name).collect()),
        is_rust: stack.lines().next() == Some(text::RUST),
    };
    stacks.iter().copied().map(trace).collect()
}

/// Drops the frames that start a process or a thread.
fn without_start_up(mut frames: Vec<Frame>) -> Vec<Frame> {
    let is_main =
        |frame: &Frame| frame.name().split_once("::").map_or(frame.name(), |(_, rest)| rest) == "main";
    if let Some(main) = frames.iter().position(is_main) {
        frames.truncate(main + 1);
    }
    frames.truncate(frames.iter().take_while(|frame| !frame.name().starts_with("__libc_start")).count());
    let starts_thread = |frame: &mut Frame| {
        frame.binary_name().starts_with("libc.so") || frame.name().starts_with("asan_thread_start")
    };
    while frames.len() > 1 && frames.pop_if(starts_thread).is_some() {}
    frames
}

impl Trace {
    /// The program's own frames, from the one that called MPI outwards.
    pub fn callers(&self) -> impl Iterator<Item = &Frame> {
        self.frames.iter().filter(|frame| !frame.is_foreign())
    }

    /// As [`callers`](Self::callers), with the innermost frame and each library function that the program has called.
    pub(crate) fn outline(&self) -> impl Iterator<Item = &Frame> {
        let is_own = |at: usize| self.frames.get(at).is_some_and(|frame| !frame.is_foreign());
        (0..self.frames.len())
            .filter(move |&at| at == 0 || is_own(at) || is_own(at + 1))
            .map(|at| &self.frames[at])
    }

    /// What the program calls the `operation` that it is in: `MPI_Recv`, or in Rust `Comm::receive_value (MPI_Recv)`.
    pub fn call(&self, operation: &str) -> String {
        let ours = self.frames.iter().take_while(|frame| frame.is_foreign());
        let entry =
            ours.filter(|frame| frame.crate_name().is_some_and(|name| name.starts_with("mpi_lite"))).last();
        let found = entry.filter(|entry| entry.source.is_some()).and_then(|entry| method(entry.name()));
        let usual =
            || METHODS.iter().find(|(known, _)| *known == operation).map(|(_, method)| method.to_string());
        match found.or_else(usual).filter(|_| self.is_rust) {
            Some(method) => format!("{method} ({operation})"),
            None => operation.to_owned(),
        }
    }
}

/// `Type::method`, out of a function's whole path.
fn method(path: &str) -> Option<String> {
    let path = path.split("::<").last().filter(|last| !last.contains(">::")).map_or(path, |last| {
        path.strip_suffix(last).and_then(|rest| rest.strip_suffix("::<")).unwrap_or(path)
    });
    let (owner, name) = path.rsplit_once("::")?;
    let mut words = owner.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
    let owner = words.find(|word| word.starts_with(char::is_uppercase))?;
    (!name.starts_with('{')).then(|| format!("{owner}::{name}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn methods_are_found_in_both_of_rusts_manglings() {
        for (path, expected) in [
            (
                "mpi_lite::safe::p2p::<impl mpi_lite::safe::comm::Comm>::receive_value",
                Some("Comm::receive_value"),
            ),
            ("mpi_lite::safe::request::Request<T>::wait", Some("Request::wait")),
            ("<mpi_lite::safe::comm::Comm>::receive::<f64, alloc::vec::Vec<u8>>", Some("Comm::receive")),
            ("<mpi_lite::safe::window::Window<T> as core::ops::drop::Drop>::drop", Some("Window::drop")),
            ("mpi_lite::safe::job::run", None),
        ] {
            assert_eq!(method(path).as_deref(), expected);
        }
    }

    #[test]
    fn another_build_or_a_missing_file_gives_offsets() {
        let own = crate::take();
        let named = |text: &str| {
            resolve(&[text])[0].frames.iter().any(|frame| frame.name().contains("gives_offsets"))
        };
        assert!(named(&own));
        assert!(!named(&own.replace('@', "@1")));
        let trace = &resolve(&["@0 /nowhere/solver\n11a9\nnonsense\n@0 /dev/zero\n10\n"])[0];
        assert_eq!(Vec::from_iter(trace.callers().map(Frame::to_string)), ["solver+0x11a9", "zero+0x10"]);
    }
}
