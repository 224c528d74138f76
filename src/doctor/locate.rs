//! Where commands and installed files are.

use std::env;
use std::ffi::OsStr;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// What a shell would run for `name`.
pub fn on_path(name: impl AsRef<OsStr>) -> Option<PathBuf> {
    let runs =
        |file: &PathBuf| file.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0);
    env::split_paths(&env::var_os("PATH")?).map(|folder| folder.join(name.as_ref())).find(runs)
}

/// A file of the tree that `make install` put this command in.
pub fn installed(file: &str) -> Option<PathBuf> {
    let command = env::current_exe().ok()?;
    command.parent().and_then(Path::parent).map(|tree| tree.join(file)).filter(|file| file.exists())
}

/// One of mpi-lite's commands, by its path if this one is installed.
pub fn command(name: &str) -> String {
    installed(&format!("bin/{name}")).map_or(format!("mpi-lite's {name}"), |file| file.display().to_string())
}

/// In the tree: what makes the loader pick mpi-lite for a program of MPICH's ABI.
pub const REDIRECTOR: &str = "lib/mpi-lite/mpich/redirect.so";
