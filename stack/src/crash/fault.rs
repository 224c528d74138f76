//! What the kernel says about a fatal signal.

use std::ffi::c_int;
use std::fmt;

use libc::{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV};

/// The signals with which a program crashes.
pub const SIGNALS: [(c_int, &str); 5] =
    [(SIGSEGV, "SIGSEGV"), (SIGBUS, "SIGBUS"), (SIGFPE, "SIGFPE"), (SIGILL, "SIGILL"), (SIGABRT, "SIGABRT")];

/// A fault this near to the stack pointer means that the stack has run out.
const NEAR_STACK: usize = 64 << 10;

/// One fatal signal. It prints as its cause, without allocating.
pub struct Fault<'a> {
    pub info: &'a libc::siginfo_t,
    pub context: &'a mut libc::ucontext_t,
}

impl Fault<'_> {
    pub fn name(&self) -> &'static str {
        SIGNALS.iter().find(|(signal, _)| *signal == self.info.si_signo).map_or("", |(_, name)| name)
    }

    /// Whether an instruction has caused it, and will again when the handler returns.
    pub fn recurs(&self) -> bool {
        let (signal, code) = (self.info.si_signo, self.info.si_code);
        (1..libc::SI_KERNEL).contains(&code) && (signal, code) != (SIGBUS, libc::BUS_MCEERR_AO)
    }

    fn address(&self) -> usize {
        // SAFETY: any bits are a valid address.
        unsafe { self.info.si_addr() }.addr()
    }

    /// The program counter and the stack pointer.
    pub fn registers(&self) -> [usize; 2] {
        let saved = &self.context.uc_mcontext;
        #[cfg(target_arch = "x86_64")]
        return [libc::REG_RIP, libc::REG_RSP].map(|register| saved.gregs[register as usize] as usize);
        #[cfg(target_arch = "aarch64")]
        return [saved.pc as usize, saved.sp as usize];
    }

    /// After a call through a bad pointer, goes back into that call, where the unwinder can start.
    ///
    /// # Safety
    /// This is a copy of the process, which may crash and does not return from the handler.
    pub unsafe fn undo_bad_call(&mut self) {
        if self.info.si_signo != SIGSEGV || !self.recurs() || self.address() != self.registers()[0] {
            return;
        }
        let saved = &mut self.context.uc_mcontext;
        #[cfg(target_arch = "x86_64")]
        {
            let [counter, pointer] = [libc::REG_RIP as usize, libc::REG_RSP as usize];
            // SAFETY: the caller's promise.
            saved.gregs[counter] =
                unsafe { (saved.gregs[pointer] as *const i64).read_volatile() }.wrapping_sub(1);
            saved.gregs[pointer] += 8;
        }
        #[cfg(target_arch = "aarch64")]
        {
            saved.pc = saved.regs[30].wrapping_sub(4);
        }
    }
}

impl fmt::Display for Fault<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        // The codes are those of sigaction(2).
        let cause = match (self.info.si_signo, self.info.si_code) {
            (SIGABRT, libc::SI_TKILL) => return write!(out, "the program called abort()"),
            // SAFETY: any bits are a valid number.
            (_, ..=0) => return write!(out, "sent by process {}", unsafe { self.info.si_pid() }),
            (_, libc::SI_KERNEL) => {
                return write!(out, "no fault address: a wild pointer or a misaligned access");
            }
            (SIGSEGV, _) if self.address().abs_diff(self.registers()[1]) < NEAR_STACK => {
                "probably a stack overflow (see `ulimit -s`)"
            }
            (SIGSEGV, 1) => "no memory is mapped there",
            (SIGSEGV, _) => "the memory does not allow this access",
            (SIGBUS, libc::BUS_ADRALN) => "a misaligned access",
            (SIGBUS, libc::BUS_ADRERR) => "past the end of a mapped file, or its file system is full",
            (SIGBUS, _) => "a hardware error",
            (SIGFPE, 1) => "an integer division by zero, or one that overflows",
            (SIGFPE, _) => "a floating-point exception",
            _ => "an illegal instruction: a trap, or code for another processor",
        };
        write!(out, "fault address {:#x}: {cause}", self.address())
    }
}
