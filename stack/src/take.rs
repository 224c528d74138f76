//! Taking the stack of a thread that is inside an MPI call.

use crate::module::Module;
use crate::{python, text};

/// Enough for a report's few callers.
const DEPTH: usize = 12;
/// The library's own frames come first, and without inlining they are many.
const RUST_DEPTH: usize = 48;
/// More would push the Python lines out of a report.
const DEPTH_BELOW_PYTHON: usize = 2;
/// A rank's description holds several stacks, and has 16 KiB.
const LONGEST: usize = 2500;

/// The calling thread's stack, for [`resolve`](crate::resolve).
pub fn take() -> String {
    let python = python::frames();
    let depth = |is_rust| match (is_rust, &python) {
        (true, _) => RUST_DEPTH,
        (false, None) => DEPTH,
        (false, Some(_)) => DEPTH_BELOW_PYTHON,
    };
    let mut text = Callers::find(0, depth).text();
    if let Some(lines) = python {
        // The interpreter's own frames say nothing, but those of a library that Python has called do.
        let is_glue = |line: &str| {
            let name = line.rsplit('/').next().unwrap_or_default();
            line.starts_with('@') && (name.contains("python") || name.starts_with("libffi"))
        };
        text = text.split_inclusive('\n').take_while(|line| !is_glue(line)).chain([&*lines]).collect();
    }
    while text.len() > LONGEST {
        text.truncate(text.trim_end_matches('\n').rfind('\n').map_or(0, |end| end + 1));
    }
    text
}

/// Where a call will return to.
#[derive(PartialEq)]
pub struct Return {
    pub address: usize,
    /// The stack pointer there.
    pub stack_pointer: usize,
}

/// The innermost frames of a thread.
pub struct Callers {
    pub returns: Vec<Return>,
    /// How many of them come first and lie in mpi-lite's shared libraries.
    in_library: usize,
}

impl Callers {
    /// Unwinds from the frame at `stack_pointer`. `depth` says how far to go beyond mpi-lite's shared libraries,
    /// given whether the program is in Rust and so has none.
    pub fn find(stack_pointer: usize, depth: impl Fn(bool) -> usize) -> Self {
        let (mut returns, mut in_library) = (Vec::new(), 0);
        // SAFETY: Linux's unwinder needs no lock. Without one, a thread that crashes here stops no other.
        unsafe {
            backtrace::trace_unsynchronized(|frame| {
                let address = frame.ip().addr();
                if address != 0 && frame.sp().addr() > stack_pointer {
                    if in_library == returns.len()
                        && Module::with(address, |it| it.is_library()) == Some(true)
                    {
                        in_library += 1;
                    }
                    returns.push(Return { address, stack_pointer: frame.sp().addr() });
                }
                returns.len() - in_library < depth(in_library == 0)
            });
        }
        Self { returns, in_library }
    }

    pub fn text(&self) -> String {
        let mut text = if self.in_library == 0 { format!("{}\n", text::RUST) } else { String::new() };
        // A return address may belong to the next line already.
        let calls = Vec::from_iter(self.returns[self.in_library..].iter().map(|it| it.address - 1));
        let _ = text::write(&mut text, &calls);
        text
    }
}
