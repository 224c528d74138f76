//! MPICH's ABI: its header, its constants' conversions, and a wrapper over the standard ABI for each function.

use std::collections::BTreeMap;

use mpi_lite_abi::{Constant, entries};

use crate::parameter::{ALIASES, Call, Direction, HANDLES, Parameter, Shape};
use crate::wrapper::{self, Step};

/// `ffi/mpich/special.c` has these.
const BY_HAND: [&str; 5] =
    ["Abi_get_info", "Abi_get_version", "Status_get_error", "Status_get_source", "Status_get_tag"];
const BIT_SETS: [&str; 2] = ["amode", "assertion"];

/// One constant in both ABIs.
struct Pair {
    family: &'static str,
    standard: Constant,
    mpich: &'static str,
}

fn pairs() -> Vec<Pair> {
    let constants = mpi_lite_abi::constants();
    let pair = |(family, name, value): (&'static str, &str, Option<&'static str>)| Pair {
        family,
        standard: constants.iter().find(|known| known.name[4..] == *name).expect("a standard name").clone(),
        mpich: value.expect("NAME=VALUE"),
    };
    entries(include_str!("mpich.txt")).into_iter().map(pair).collect()
}

/// The value of a C `int`.
fn number(literal: &str) -> i32 {
    let hexadecimal =
        literal.strip_prefix("0x").map(|digits| u32::from_str_radix(digits, 16).map(u32::cast_signed));
    hexadecimal.unwrap_or_else(|| literal.parse()).expect("a number")
}

/// `mpi.h`, for the Fortran wrappers.
pub fn header() -> String {
    let constants = pairs().into_iter().map(|pair| Constant { value: pair.mpich, ..pair.standard });
    mpi_lite_abi::header_from(include_str!("mpich.h.in"), constants.collect())
}

/// gfortran gives a constant of a derived type a symbol, which a program may use.
pub fn fortran_constants() -> String {
    let handles = pairs().into_iter().filter(|pair| HANDLES.contains(&pair.family));
    let mut text = "#include \"glue/export.h\"\n\n".to_owned();
    for Pair { standard, mpich, .. } in handles {
        let alias = ALIASES.iter().find(|(_, name)| *name == standard.name).map(|(alias, _)| *alias);
        for name in [&*standard.name].into_iter().chain(alias).map(str::to_lowercase) {
            text +=
                &format!("PUBLIC const int __mpi_f08_compile_constants_MOD_{name} = {};\n", number(mpich));
        }
    }
    text
}

/// `FAMILY_in` and `FAMILY_out` for each family, MPICH's other constants, and the list of functions.
pub fn conversions(calls: &[Call]) -> String {
    let names: String = calls.iter().map(|call| format!(" \\\n    X({})", call.name)).collect();
    let fields: String =
        calls.iter().map(|Call { name, .. }| format!("    __typeof(PMPI_{name}) *{name};\n")).collect();
    let mut text = format!("#define EACH_FUNCTION(X){names}\n\n");
    text += &format!(
        "extern __attribute__((visibility(\"hidden\"))) struct Standard {{\n{fields}}} standard;\n\n"
    );
    let pairs = pairs();
    for Pair { standard, mpich, .. } in &pairs {
        text += &format!("#define MPICH_{} ({})\n", &standard.name[4..], number(mpich));
    }
    for members in pairs.chunk_by(|one, next| one.family == next.family) {
        let family = members[0].family;
        let values = members.iter().map(|pair| (number(pair.mpich), number(pair.standard.value))).collect();
        if HANDLES.contains(&family) {
            text += &handle_conversions(family, values);
        } else if BIT_SETS.contains(&family) {
            text += &bit_conversions(family, values);
        } else if family != "other" {
            text += &integer_conversions(family, values);
        }
    }
    text
}

fn cases(values: &[(i32, i32)], cast: &str) -> String {
    values.iter().map(|(from, to)| format!("    case {from}: return {cast}{to};\n")).collect()
}

/// Gives the text of a conversion each way, from the pairs of values in its direction.
fn both_ways(values: Vec<(i32, i32)>, convert: impl Fn(&str, Vec<(i32, i32)>) -> String) -> String {
    let reversed = values.iter().map(|&(mpich, standard)| (standard, mpich)).collect();
    convert("in", values) + &convert("out", reversed)
}

/// The handle of an object that the program made is its standard integer, with some high bits set.
fn handle_conversions(kind: &str, values: Vec<(i32, i32)>) -> String {
    let (prefix, null) = (kind.replace("Datatype", "Type"), kind.to_uppercase());
    // A request's integer may use every other bit.
    let mark = if kind == "Request" { "MADE".to_owned() } else { format!("(MADE | MPICH_{null}_NULL)") };
    let fast = if kind == "Request" { String::new() } else { fast_conversions(kind, &values) };
    let general = both_ways(values, |way, values| match way {
        "in" => format!(
            "\nOUT_OF_LINE MPI_{kind} any_{kind}_in(int handle) {{\n    switch (handle) {{\n{}    }}\n    \
             return standard.{prefix}_fromint(handle ^ {mark});\n}}\n",
            cases(&values, &format!("(MPI_{kind})")),
        ),
        _ => format!(
            "\nOUT_OF_LINE int any_{kind}_out(MPI_{kind} handle) {{\n    switch ((uintptr_t)handle) {{\n{}    }}\n    \
             return standard.{prefix}_toint(handle) ^ {mark};\n}}\n",
            cases(&values, ""),
        ),
    });
    general + &fast
}

/// Finds a predefined handle by its low byte. Where two share that, the greater is the one in common use.
fn fast_conversions(kind: &str, values: &[(i32, i32)]) -> String {
    let by_value = BTreeMap::from_iter(values.iter().copied());
    let by_byte = BTreeMap::from_iter(by_value.into_iter().map(|pair| (pair.0 & 0xff, pair)));
    let rows: String = by_byte
        .iter()
        .map(|(byte, (mpich, standard))| format!("[{byte}] = {{{mpich}, {standard}}}, "))
        .collect();
    format!(
        "\nINLINE MPI_{kind} {kind}_in(int handle) {{\n    static const unsigned pairs[256][2] = {{{rows}}};\n    \
         const unsigned *pair = pairs[handle & 0xff];\n    \
         return LIKELY(pair[0] == (unsigned)handle) ? (MPI_{kind})(uintptr_t)pair[1] : any_{kind}_in(handle);\n}}\n\
         #define {kind}_out any_{kind}_out\n"
    )
}

fn bit_conversions(family: &str, values: Vec<(i32, i32)>) -> String {
    let known = values.iter().fold(0, |all, pair| all | pair.0);
    both_ways(values, |way, values| {
        let bits: String = values.iter().map(|(from, to)| format!(" | (bits & {from} ? {to} : 0)")).collect();
        format!("\nstatic inline int {family}_{way}(int bits) {{\n    return (bits & ~{known}){bits};\n}}\n")
    })
}

/// A value that is a constant only in the standard ABI trades places with one that is so only in MPICH's.
/// So no two values become one, and what is invalid stays invalid.
fn integer_conversions(family: &str, mut values: Vec<(i32, i32)>) -> String {
    let (mpich, standard): (Vec<_>, Vec<_>) = values.iter().copied().unzip();
    let only = |these: &[i32], others: &[i32]| {
        Vec::from_iter(these.iter().copied().filter(|it| !others.contains(it)))
    };
    values.extend(only(&standard, &mpich).into_iter().zip(only(&mpich, &standard)));
    let width = if family == "displacement" { "MPI_Offset" } else { "int" };
    // The constants of ranks and tags are negative, and few calls have them.
    let is_negative = values.iter().all(|pair| pair.0 < 0 && pair.1 < 0);
    let shortcut = if is_negative { "    if (LIKELY(value >= 0)) return value;\n" } else { "" };
    both_ways(values, |way, values| {
        format!(
            "\nINLINE {width} {family}_{way}({width} value) {{\n{shortcut}    switch (value) {{\n{}    }}\n    return value;\n}}\n",
            cases(&values, ""),
        )
    })
}

pub fn wrappers(calls: &[Call]) -> String {
    let families: Vec<_> = pairs().into_iter().map(|pair| pair.family).chain(["error"]).collect();
    let generated = calls.iter().filter(|call| !BY_HAND.contains(&&*call.name));
    let wrappers: String = generated.map(|call| wrapper(call, &families)).collect();
    format!("#include \"mpich/callbacks.h\"\n{wrappers}")
}

fn wrapper(call: &Call, families: &[&str]) -> String {
    let (name, returns) = (&call.name, &call.function.returns);
    let definition = if call.converts_handle() {
        // Only a file's handle is wider than its integer, and its high half is unused.
        let older = name.replace("_toint", "_c2f").replace("_fromint", "_f2c");
        format!(
            "static intptr_t mpich_{name}(int handle) {{\n    return handle;\n}}\nEXPORT_TWINS(mpich_{name}, {older});"
        )
    } else if call.is_tool() {
        assert!(!call.function.in_subset, "the tool interface's constants and handles need translating");
        format!(
            "static int mpich_{name}(void) {{\n    return error_out(((int (*)(void))(Function)standard.{name})());\n}}"
        )
    } else {
        let parameters = wrapper::list(call.parameters.iter().map(declaration));
        let body =
            wrapper::body(call, &format!("standard.{name}"), |parameter| step(call, parameter, families));
        let result = if call.returns_code() { "error_out(code)" } else { "code" };
        format!("static {returns} mpich_{name}({parameters}) {{\n{body}    return {result};\n}}")
    };
    format!("\n{definition}\nEXPORT_TWINS(mpich_{name}, {name});\n")
}

fn declaration(parameter: &Parameter) -> String {
    let Parameter { declaration, base, name, .. } = parameter;
    let theirs = match &**base {
        _ if parameter.is_callback() => return format!("Function {name}"),
        "File" => "intptr_t",
        "Status" => "MpichStatus",
        _ if parameter.is_handle() => "int",
        _ => return declaration.clone(),
    };
    declaration.replace(&format!("MPI_{base}"), theirs)
}

fn step(call: &Call, parameter: &Parameter, families: &[&str]) -> Step {
    let &Parameter { shape, direction, role, .. } = parameter;
    let len = wrapper::length(call, parameter, "");
    match (&*parameter.base, &*parameter.name) {
        _ if parameter.is_handle() => wrapper::handle(call, parameter, ""),
        _ if parameter.is_callback() => wrapper::callback(call, parameter),
        _ if role == "state" => wrapper::closure(call, "@"),
        _ if families.contains(&role) => constant(parameter, &len),
        ("Status", _) if direction == Direction::In => Step::new("Status c_@;", "status_in(@, &c_@)", ""),
        ("Status", _) if shape == Shape::Array => Step::new(
            format!("if (is_ignored(@)) @ = NULL;\n    ARRAY(Status, @, {len}, UNSET_STATUS);"),
            "(MPI_Status *)c_@",
            "EACH(@) status_out(&c_@[at], &@[at]);",
        ),
        ("Status", _) => Step::new(
            "Status c_@ = UNSET_STATUS;",
            "is_ignored(@) ? NULL : (MPI_Status *)&c_@",
            "if (!is_ignored(@)) status_out(&c_@, @);",
        ),
        _ if parameter.is_buffer() && !call.name.to_lowercase().ends_with("address") => {
            Step::passing("buffer_in(@)")
        }
        _ if role == "detached" => Step::new("", "@", "if (!code) detached_out(@);"),
        _ if role == "attribute" && call.has("flag") => {
            Step::new("", "@", format!("if (!code && *flag) attribute_out(key_in({}), @);", parameter.count))
        }
        (_, "integers") => Step::new("", "@", "if (!code) contents_out(Datatype_in(datatype), @);"),
        _ => Step::passing("@"),
    }
}

/// Integers that may be constants.
fn constant(&Parameter { shape, direction, role, ref name, .. }: &Parameter, len: &str) -> Step {
    let initial = if direction == Direction::InOut && name.ends_with("keyval") {
        "@ ? key_in(*@) : UNSET"
    } else {
        "UNSET"
    };
    match (shape, direction) {
        (Shape::Value, _) => Step::passing(format!("{role}_in(@)")),
        (Shape::Pointer, _) => Step::new(
            format!("int c_@ = {initial};"),
            "@ ? &c_@ : NULL",
            format!("if (@ && c_@ != UNSET) *@ = {role}_out(c_@);"),
        ),
        (Shape::Array, Direction::In) => {
            Step::new(format!("ARRAY(int, @, {len}, {role}_in(@[at]));"), "c_@", "")
        }
        (Shape::Array, _) => Step::new(
            format!("ARRAY(int, @, {len}, UNSET);"),
            "c_@",
            format!("EACH(@) if (c_@[at] != UNSET) @[at] = {role}_out(c_@[at]);"),
        ),
    }
}
