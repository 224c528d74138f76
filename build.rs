//! Stamps the command with its version, its target and profile and, in a checkout, its commit.

use std::env;
use std::path::Path;
use std::process::Command;

fn git(arguments: &[&str]) -> Option<String> {
    let output =
        Command::new("git").args(arguments).output().ok().filter(|output| output.status.success())?;
    Some(String::from_utf8(output.stdout).ok()?.trim().to_owned())
}

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let mut version = env!("CARGO_PKG_VERSION").to_owned();
    // Without this test, an unpacked archive would take the commit of a repository around it.
    if Path::new(".git").exists()
        && let Some(commit) = git(&["rev-parse", "--short=12", "HEAD"])
    {
        version += &format!(" ({commit})");
        for file in ["HEAD", "logs/HEAD"] {
            if let Some(path) =
                git(&["rev-parse", "--git-path", file]).filter(|path| Path::new(path).exists())
            {
                println!("cargo::rerun-if-changed={path}");
            }
        }
    }
    println!("cargo::rustc-env=STAMPED_VERSION={version}");
    for name in ["TARGET", "PROFILE"] {
        println!("cargo::rustc-env=STAMPED_{name}={}", env::var(name).expect("cargo sets it"));
    }
}
