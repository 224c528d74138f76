//! Turns the ABI's tables into Rust: the constants, and an export for each function outside the subset.

use std::fmt::Write;
use std::path::PathBuf;
use std::{env, fs};

use mpi_lite_abi::{Constant, Function};

const HANDLES: [&str; 10] =
    ["Comm", "Datatype", "Errhandler", "File", "Group", "Info", "Message", "Op", "Request", "Win"];

fn main() {
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libmpi_abi.so.1");
    // The library's threads and thread-local destructors must outlive a `dlclose`.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    // Each `PMPI_` function calls this library's `MPI_` one, even if a tool has put its own before that.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-Bsymbolic-functions");
    println!("cargo::rerun-if-changed=build.rs");
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    fs::write(out.join("constants.rs"), constants()).expect("OUT_DIR is writable");
    fs::write(out.join("unsupported.rs"), unsupported()).expect("OUT_DIR is writable");
}

fn constants() -> String {
    let (mut code, mut handles, mut classes) = (String::new(), String::new(), String::new());
    for Constant { name, c_type, value } in mpi_lite_abi::constants() {
        let (short, kind) = (&name[4..], c_type.trim_start_matches("MPI_"));
        if kind == "int" {
            writeln!(code, "pub const {short}: c_int = {value};").unwrap();
            if short == "SUCCESS" || short.starts_with("ERR_") || short.starts_with("T_ERR_") {
                write!(classes, "({value}, {name:?}),").unwrap();
            }
        } else if HANDLES.contains(&kind) {
            // MPI_2INT and its like cannot start with their digit.
            let short = short.strip_prefix('2').map_or(short.to_owned(), |rest| format!("TWO_{rest}"));
            writeln!(code, "pub const {short}: {kind} = {kind}({value});").unwrap();
            write!(handles, "({value}, {name:?}),").unwrap();
        }
    }
    writeln!(code, "pub const HANDLE_NAMES: &[(usize, &str)] = &[{handles}];").unwrap();
    code + &format!("pub const ERROR_NAMES: &[(c_int, &str)] = &[{classes}];")
}

fn unsupported() -> String {
    let mut code = String::new();
    for Function { name, area, in_subset, parameters, .. } in mpi_lite_abi::functions() {
        if in_subset {
            continue;
        }
        // A stub declares its parameters only as far as the one that says where the error goes.
        let position = |c_type: &str| parameters.iter().position(|parameter| parameter.starts_with(c_type));
        let by_value = |c_type: &str| position(c_type).filter(|&at| !parameters[at].contains('*'));
        let (route, at) = match (by_value("MPI_Comm "), by_value("MPI_Errhandler ")) {
            _ if name.starts_with("MPI_T_") => ("tool_call", None),
            _ if name.starts_with("MPI_Comm_spawn") => ("spawn_call", None),
            _ if name.starts_with("MPI_Register_datarep") => ("file_call", None),
            (at @ Some(_), _) => ("call_on_comm", at),
            (None, at @ Some(_)) => ("call_with_handler", at),
            (None, None) => ("other_call", None),
        };
        let skipped = at.map(|at| (0..at).fold(",".to_owned(), |names, index| format!("{names} _p{index}")));
        writeln!(code, "unsupported!({:?}, {area:?}, {route}{});", &name[4..], skipped.unwrap_or_default())
            .unwrap();
    }
    code
}
