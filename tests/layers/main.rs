//! Dependencies point down: the files of a crate do not import one another in a cycle.
//!
//! A file imports another if it names something that the other defines, in a `use` or in a path, directly or
//! through re-exports and globs. Declaring a module or re-exporting a name is not an import.
//!
//! There is one exception, so that a type's methods can be spread over a folder: a child may name the types
//! and traits of its own parent. It then counts as importing all that the parent imports from outside the
//! folder. The parent's functions and constants get no exception, and neither do siblings.
//!
//! A method call names no file, so this test cannot see one.

mod graph;
mod parse;

use std::fs;

use graph::Crate;

/// The folders of the crates that are checked.
const CRATES: &[&str] = &[
    ".",
    "benches",
    "bootstrap",
    "derive",
    "ffi",
    "ffi/abi",
    "io",
    "launcher",
    "mpi-lite",
    "profile",
    "stack",
    "transport",
];

#[test]
fn no_crate_has_an_import_cycle() {
    let mut report = String::new();
    for folder in CRATES {
        let read = |file: &str| {
            fs::read_to_string(format!("{}/{folder}/src/{file}", env!("CARGO_MANIFEST_DIR"))).ok()
        };
        for cycle in Crate(parse::modules(&read)).cycles() {
            report += &format!("\nA cycle in {folder}/src:\n  {}\n", cycle.join("\n  "));
        }
    }
    assert!(report.is_empty(), "{report}");
}

/// The imports that lie on a cycle, in a crate whose `b.rs` has `text` and whose `a.rs` imports `b.rs`.
fn cycle_with_b(text: &str) -> Vec<String> {
    cycle(&[
        ("lib.rs", "mod a; mod b; mod prelude; pub use a::A as Renamed;"),
        ("prelude.rs", "pub use crate::a::A;"),
        ("a.rs", "pub struct A(crate::b::B);"),
        ("b.rs", text),
    ])
}

fn cycle(files: &[(&str, &str)]) -> Vec<String> {
    let read =
        |wanted: &str| files.iter().find(|(name, _)| *name == wanted).map(|(_, text)| text.to_string());
    Crate(parse::modules(&read)).cycles().into_iter().flatten().collect()
}

#[test]
fn every_way_to_name_an_item_is_an_import() {
    for text in [
        "use crate::a::A;",
        "use super::{a::{self as other}}; fn f(_: other::A) {}",
        "use crate::Renamed;",
        "use crate::prelude::*; fn f() { A::new(); }",
        "macro_rules! make { () => { $crate::a::A } }",
        "mod inline { fn f(_: super::super::a::A) {} }",
        "pub use crate::a::A; impl A {}",
    ] {
        assert_eq!(cycle_with_b(text), ["a.rs -> b.rs (B)", "b.rs -> a.rs (A)"], "{text}");
    }
}

#[test]
fn re_exports_comments_and_tests_are_not_imports() {
    for text in [
        "pub(crate) use crate::a::A;",
        "use crate::prelude::*;",
        "/// [`crate::a::A`]\nconst TEXT: &str = \"crate::a::A\";",
        "#[cfg(test)] mod tests { use crate::a::A; }",
    ] {
        assert_eq!(cycle_with_b(text), [""; 0], "{text}");
    }
}

#[test]
fn a_child_may_share_its_parents_types_and_nothing_else() {
    let with = |child, outside| {
        cycle(&[
            ("lib.rs", "mod parent; mod outside;"),
            ("parent/mod.rs", "mod child; struct Whole(child::Part, crate::outside::Other); fn helper() {}"),
            ("parent/child.rs", child),
            ("outside.rs", outside),
        ])
    };
    assert_eq!(with("impl super::Whole {}", ""), [""; 0]);
    assert_eq!(
        with("use super::helper;", ""),
        ["parent/child.rs -> parent/mod.rs (helper)", "parent/mod.rs -> parent/child.rs (Part)"]
    );
    assert_eq!(
        with("impl super::Whole {}", "use crate::parent::child::Part;"),
        [
            "outside.rs -> parent/child.rs (Part)",
            "parent/child.rs -> outside.rs (Other, by way of its parent)"
        ]
    );
}
