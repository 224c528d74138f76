//! The Python frames of a thread that has called MPI, through the interpreter's C API.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::fmt::Write;
use std::ptr::null_mut;

use libloading::os::unix::Library;

use crate::text::Printable;

const DEPTH: usize = 12;

type Pointer = *mut c_void;

macro_rules! api {
    ($($name:ident($($parameter:ty),*) -> $result:ty;)*) => {
        #[allow(non_snake_case)]
        struct Api {
            $($name: unsafe extern "C" fn($($parameter),*) -> $result,)*
        }

        impl Api {
            /// `None` unless the process holds CPython 3.10 or later.
            fn find() -> Option<Self> {
                let process = Library::this();
                // SAFETY: these are the functions' types in `Python.h`, and an interpreter is never unloaded.
                Some(unsafe { Self { $($name: *process.get(concat!(stringify!($name), "\0").as_bytes()).ok()?,)* } })
            }
        }
    };
}

api! {
    Py_IsInitialized() -> c_int;
    PyGILState_GetThisThreadState() -> Pointer;
    PyGILState_Check() -> c_int;
    PyGILState_Ensure() -> c_int;
    PyGILState_Release(c_int) -> ();
    PyInterpreterState_Main() -> Pointer;
    PyInterpreterState_ThreadHead(Pointer) -> Pointer;
    PyThreadState_Next(Pointer) -> Pointer;
    PyThreadState_GetFrame(Pointer) -> Pointer;
    PyFrame_GetBack(Pointer) -> Pointer;
    PyFrame_GetCode(Pointer) -> Pointer;
    PyFrame_GetLineNumber(Pointer) -> c_int;
    PyObject_GetAttrString(Pointer, *const c_char) -> Pointer;
    PyUnicode_AsUTF8(Pointer) -> *const c_char;
    Py_DecRef(Pointer) -> ();
    PyErr_Fetch(*mut Pointer, *mut Pointer, *mut Pointer) -> ();
    PyErr_Restore(Pointer, Pointer, Pointer) -> ();
    PyGC_Disable() -> c_int;
    PyGC_Enable() -> c_int;
}

/// The calling thread's frames, as lines of a stack's text. `None` if it runs no Python, or would have to wait for
/// the interpreter's lock: a thread that holds that may itself be waiting for MPI.
pub fn frames() -> Option<String> {
    let api = Api::find()?;
    // SAFETY: the calls before `PyGILState_Ensure` need no lock, and follow no pointer to another thread's state.
    // Each new reference is given back, and no Python code runs.
    unsafe {
        ((api.Py_IsInitialized)() != 0).then_some(())?;
        let thread = Some((api.PyGILState_GetThisThreadState)()).filter(|thread| !thread.is_null())?;
        let is_alone = (api.PyInterpreterState_ThreadHead)((api.PyInterpreterState_Main)()) == thread
            && (api.PyThreadState_Next)(thread).is_null();
        (is_alone || (api.PyGILState_Check)() != 0).then_some(())?;
        let lock = (api.PyGILState_Ensure)();
        // A collection could run a destructor that calls MPI.
        let was_collecting = (api.PyGC_Disable)() != 0;
        let [mut kind, mut error, mut traceback] = [null_mut(); 3];
        (api.PyErr_Fetch)(&mut kind, &mut error, &mut traceback);

        let (mut text, mut frame) = (String::new(), (api.PyThreadState_GetFrame)(thread));
        while !frame.is_null() && text.lines().count() < DEPTH {
            let (code, line) = ((api.PyFrame_GetCode)(frame), (api.PyFrame_GetLineNumber)(frame));
            let [function, file] = [c"co_name", c"co_filename"].map(|name| api.attribute(code, name));
            let _ = writeln!(text, "={function}\t{file}:{line}");
            let caller = (api.PyFrame_GetBack)(frame);
            (api.Py_DecRef)(code);
            (api.Py_DecRef)(std::mem::replace(&mut frame, caller));
        }
        (api.Py_DecRef)(frame);

        (api.PyErr_Restore)(kind, error, traceback);
        if was_collecting {
            (api.PyGC_Enable)();
        }
        (api.PyGILState_Release)(lock);
        Some(text).filter(|text| !text.is_empty())
    }
}

impl Api {
    /// # Safety
    /// The thread holds the interpreter's lock, and `object` is alive.
    unsafe fn attribute(&self, object: Pointer, name: &CStr) -> String {
        // SAFETY: the caller's promise, and the letters are copied while their string lives.
        unsafe {
            let value = (self.PyObject_GetAttrString)(object, name.as_ptr());
            let letters = if value.is_null() { std::ptr::null() } else { (self.PyUnicode_AsUTF8)(value) };
            let text = if letters.is_null() { c"?" } else { CStr::from_ptr(letters) };
            let text = Printable(text.to_bytes()).to_string();
            (self.Py_DecRef)(value);
            text
        }
    }
}
