//! The MPI 5.0 standard ABI as two tables, `functions.txt` and `constants.txt`.
//!
//! `mpi.h`, the library's constants and its exports of unsupported functions are made from them. So are the
//! Fortran bindings and the translation of MPICH's ABI, by the program in `bindings/`.
//!
//! ```
//! let functions = mpi_lite_abi::functions();
//! assert!(functions.iter().any(|function| function.name == "MPI_Put_c" && function.in_subset));
//! ```

/// One C function.
#[derive(Clone, Debug)]
pub struct Function {
    /// Such as `MPI_Send_c`.
    pub name: String,
    /// The part of the standard that it belongs to, such as `MPI-IO`.
    pub area: &'static str,
    /// Whether mpi-lite implements it.
    pub in_subset: bool,
    /// The C type of its result.
    pub returns: String,
    /// The C declaration of each parameter.
    pub parameters: Vec<String>,
}

/// One C constant.
#[derive(Clone, Debug)]
pub struct Constant {
    /// Such as `MPI_COMM_WORLD`.
    pub name: String,
    /// Such as `MPI_Comm`.
    pub c_type: String,
    /// A literal that C and Rust both read.
    pub value: &'static str,
}

/// The types that differ between a function's plain form and its `_c` form.
const WIDENED: [(&str, [&str; 2]); 3] =
    [("COUNT", ["int", "Count"]), ("DISP", ["int", "Aint"]), ("SPAN", ["Aint", "Count"])];

/// Every function of the ABI, area by area.
pub fn functions() -> Vec<Function> {
    let (mut functions, mut area, mut in_subset) = (Vec::new(), "", false);
    for line in lines(include_str!("functions.txt")) {
        if let Some((side, title)) = heading(line) {
            (in_subset, area) = (side == "in", title);
            continue;
        }
        let (signature, returns) = line.split_once(" -> ").unwrap_or((line, "int"));
        let (name, parameters) = signature.trim_end_matches(')').split_once('(').expect("a signature");
        let has_large_form = WIDENED.iter().any(|(mark, _)| parameters.contains(mark));
        for (form, suffix) in ["", "_c"].into_iter().enumerate().take(1 + usize::from(has_large_form)) {
            let widen = |text: String, (mark, types): &(&str, [&str; 2])| text.replace(mark, types[form]);
            let parameters = WIDENED.iter().fold(parameters.to_owned(), widen);
            functions.push(Function {
                name: format!("MPI_{name}{suffix}"),
                area,
                in_subset,
                returns: with_prefix(returns),
                parameters: parameters.split(", ").map(with_prefix).collect(),
            });
        }
    }
    functions
}

/// Every constant of the ABI.
pub fn constants() -> Vec<Constant> {
    let constant = |(c_type, name, value): (&str, &str, Option<&'static str>)| Constant {
        name: format!("MPI_{name}"),
        c_type: with_prefix(c_type),
        value: value.expect("NAME=VALUE"),
    };
    entries(include_str!("constants.txt")).into_iter().map(constant).collect()
}

/// The words of a table like `constants.txt`: the `[label]` before each, its name, and what follows its `=`.
pub fn entries(table: &'static str) -> Vec<(&'static str, &'static str, Option<&'static str>)> {
    let (mut entries, mut label) = (Vec::new(), "");
    for line in lines(table) {
        let words;
        (label, words) = heading(line).unwrap_or((label, line));
        for word in words.split_whitespace() {
            entries.push(
                word.split_once('=').map_or((label, word, None), |(name, value)| (label, name, Some(value))),
            );
        }
    }
    entries
}

/// The text of `mpi.h`.
pub fn header() -> String {
    header_from(include_str!("mpi.h.in"), constants())
}

/// A C header that declares every function, for the ABI that `template` and `constants` describe.
pub fn header_from(template: &str, constants: Vec<Constant>) -> String {
    let define = |Constant { name, c_type, value }: Constant| match c_type.as_str() {
        "int" if !value.starts_with('-') => format!("#define {name} {value}\n"),
        "int" => format!("#define {name} ({value})\n"),
        // The template declares these with their enumerations.
        "MPI_T_cb_safety" | "MPI_T_source_order" => String::new(),
        _ => format!("#define {name} (({c_type}){value})\n"),
    };
    let (mut prototypes, mut last_area) = (String::new(), "");
    for Function { name, area, in_subset, returns, parameters } in functions() {
        if area != std::mem::replace(&mut last_area, area) {
            let remark = if in_subset { "" } else { ": not in mpi-lite. These link, and fail when called." };
            prototypes += &format!("\n/* {area}{remark} */\n");
        }
        let parameters = parameters.join(", ");
        prototypes += &format!("{returns} {name}({parameters});\n{returns} P{name}({parameters});\n");
    }
    template
        .replace("@TYPES@", include_str!("types.h.in"))
        .replace("@VERSION@", env!("CARGO_PKG_VERSION"))
        .replace("@CONSTANTS@", &constants.into_iter().map(define).collect::<String>())
        .replace("@FUNCTIONS@", &prototypes)
}

fn lines(table: &'static str) -> impl Iterator<Item = &'static str> {
    table.lines().filter(|line| !line.is_empty() && !line.starts_with('#'))
}

/// Splits `[label] rest`.
fn heading(line: &str) -> Option<(&str, &str)> {
    line.strip_prefix('[')?.split_once("] ")
}

/// In the tables, only MPI's types start with a capital.
fn with_prefix(declaration: &str) -> String {
    let prefixed = |word: &str| {
        let prefix = if word.starts_with(char::is_uppercase) { "MPI_" } else { "" };
        format!("{prefix}{word}")
    };
    declaration.split(' ').map(prefixed).collect::<Vec<_>>().join(" ")
}
