//! Fake sysfs trees, and the check of the bindings against the system's headers.

use std::fs;
use std::io::Write;
use std::process::{Command, Stdio};

/// A root folder from `path=content` and `path->target` lines. Paths start at `sys/class`, with `@` and `#` short
/// for the usual parts. A file's last line counts, except that `proc` has tables.
pub fn sysfs(lines: &str) -> tempfile::TempDir {
    let root = tempfile::tempdir().unwrap();
    for line in lines.lines() {
        let (name, content) = line.split_once("->").or(line.split_once('=')).unwrap();
        let path =
            root.path().join("sys/class").join(name.replace('@', "infiniband/").replace('#', "/ports/1/"));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let table = if name.contains("/proc/") {
            fs::read_to_string(&path).unwrap_or_default()
        } else {
            String::new()
        };
        match line.contains("->") {
            true => std::os::unix::fs::symlink(content, path).unwrap(),
            false => fs::write(path, format!("{table}{content}\n")).unwrap(),
        }
    }
    root
}

/// Has the C compiler confirm each expression's value. Without the headers, only CI fails.
pub fn assert_in_c(headers: &[&str], facts: &[(String, i128)]) {
    let compiles = |source: &str| {
        let mut compiler = Command::new("cc");
        compiler.args(["-fsyntax-only", "-xc", "-"]).stdin(Stdio::piped());
        let mut compiler = compiler.spawn().unwrap();
        compiler.stdin.take().unwrap().write_all(source.as_bytes()).unwrap();
        compiler.wait().unwrap().success()
    };
    let mut source: String = headers.iter().map(|header| format!("#include <{header}>\n")).collect();
    if std::env::var_os("CI").is_none() && !compiles(&source) {
        return writeln!(std::io::stderr(), "SKIPPED the layouts: needs {}", headers[0]).unwrap();
    }
    for (expression, value) in facts {
        source += &format!("_Static_assert(({expression}) == {value}, \"{expression}\");\n");
    }
    assert!(compiles(&source));
}

/// Takes the headers, each structure with the fields that are used, and the constants.
macro_rules! layout_test {
    ($headers:tt $($kind:ident: $($field:ident)*;)* = $($constant:ident)*) => {
        #[test]
        fn layouts_and_constants_match_the_headers() {
            let mut facts = vec![$((stringify!($constant).to_owned(), i128::from($constant))),*];
            $(
                let kind = concat!("struct ", stringify!($kind));
                facts.push((format!("sizeof({kind})"), size_of::<$kind>() as i128));
                $(
                    let field = stringify!($field).trim_end_matches('_');
                    let offset = std::mem::offset_of!($kind, $field) as i128;
                    facts.push((format!("__builtin_offsetof({kind}, {field})"), offset));
                )*
            )*
            $crate::rdma::testing::assert_in_c(&$headers, &facts);
        }
    };
}
pub(crate) use layout_test;
