//! What a Fortran compiler reads: `mpif.h`, and the source of the modules `mpi` and `mpi_f08`.

use mpi_lite_abi::Constant;

use crate::parameter::{ALIASES, Call, Direction, HANDLES, Parameter, Shape};

/// Fortran cannot tell these from their plain forms, so they keep their C names.
const OWN_GENERICS: [&str; 2] = ["Op_create_c", "Register_datarep_c"];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Module {
    Mpi,
    /// `mpi`, in the second form of a call that gives an address.
    MpiWithPointer,
    F08,
}

pub fn header() -> String {
    include_str!("mpif.h.in").replace("@SHARED@\n", &shared())
}

pub fn modules(calls: &[Call]) -> String {
    // As in other MPIs, a removed call has an interface only for its buffer's sake: programs pass it any kind of integer.
    let is_declared = |call: &&Call| {
        call.is_in_mpif() && (!call.function.area.starts_with("Removed") || call.has("location"))
    };
    let mpi = calls.iter().filter(is_declared).map(|call| {
        let with_pointer =
            call.has("baseptr").then(|| (call, format!("{}_cptr", call.name), Module::MpiWithPointer));
        let specifics =
            Vec::from_iter([(call, call.name.clone(), Module::Mpi)].into_iter().chain(with_pointer));
        interfaces((specifics.len() > 1).then_some(&call.name), &specifics)
    });
    let in_f08 = Vec::from_iter(calls.iter().filter(|call| call.is_in_f08(calls)));
    let f08 = in_f08.chunk_by(|one, next| generic_name(one) == generic_name(next)).map(|forms| {
        let specifics =
            forms.iter().map(|&call| (call, format!("{}{}", call.name, call.f08_suffix()), Module::F08));
        interfaces(Some(generic_name(forms[0])), &Vec::from_iter(specifics))
    });
    let each_handle = |text: &str| HANDLES.map(|kind| text.replace('@', kind)).concat();
    let comparison = |name: &str, operator: &str| {
        each_handle(&format!(
            "  elemental logical function {name}_@(left, right)\n    type(MPI_@), intent(in) :: left, right\n    \
             {name}_@ = left%MPI_VAL {operator} right%MPI_VAL\n  end function\n"
        ))
    };
    include_str!("modules.f90.in")
        .replace(
            "@HANDLES@\n",
            &each_handle("  type, bind(C), public :: MPI_@\n    integer(c_int) :: MPI_VAL\n  end type\n"),
        )
        .replace("@SAME@\n", &each_handle("    module procedure same_@\n"))
        .replace("@DIFFERENT@\n", &each_handle("    module procedure different_@\n"))
        .replace("@COMPARISONS@\n", &(comparison("same", "==") + &comparison("different", "/=")))
        .replace("@SHARED@\n", &shared())
        .replace("@MPI@\n", &mpi.collect::<String>())
        .replace("@CALLBACKS@\n", &callbacks())
        .replace("@F08_CONSTANTS@\n", &constants(Module::F08))
        .replace("@F08@\n", &f08.collect::<String>())
}

/// What `mpif.h` and the module `mpi` both have.
fn shared() -> String {
    constants(Module::Mpi) + include_str!("sentinels.f.in")
}

/// Each line is valid in both fixed and free form.
fn constants(module: Module) -> String {
    let mut constants = mpi_lite_abi::constants();
    for (alias, name) in ALIASES {
        let original = constants.iter().find(|constant| constant.name == name).expect("a constant");
        constants.push(Constant { name: alias.to_owned(), ..original.clone() });
    }
    let mut text = String::new();
    let mut define = |kind: &str, name: &str, value: String| {
        text += &format!("      {kind}, parameter :: {name} = {value}\n")
    };
    for (name, bytes) in [("INTEGER", 4), ("ADDRESS", 8), ("COUNT", 8), ("OFFSET", 8)] {
        define("integer", &format!("MPI_{name}_KIND"), bytes.to_string());
    }
    for Constant { name, c_type, value } in &constants {
        let kind = c_type.trim_start_matches("MPI_");
        let number = || {
            value
                .strip_prefix("0x")
                .map_or_else(|| value.parse(), |digits| i32::from_str_radix(digits, 16))
                .expect("a number")
        };
        match (kind, name.strip_prefix("MPI_F_")) {
            _ if name.starts_with("MPI_T_") => {}
            (_, Some("STATUS_SIZE")) => define("integer", "MPI_STATUS_SIZE", number().to_string()),
            (_, Some(field)) => define("integer", &format!("MPI_{field}"), (number() + 1).to_string()),
            // A Fortran string has no terminator.
            ("int", _) => {
                define("integer", name, (number() - i32::from(name.starts_with("MPI_MAX_"))).to_string())
            }
            ("Offset", _) => define("integer(8)", name, number().to_string()),
            _ if !HANDLES.contains(&kind) => {}
            _ if module == Module::F08 => {
                define(&format!("type({c_type})"), name, format!("{c_type}({})", number()))
            }
            _ => define("integer", name, number().to_string()),
        }
    }
    for name in ["MPI_SUBARRAYS_SUPPORTED", "MPI_ASYNC_PROTECTS_NONBLOCKING"] {
        define("logical", name, format!(".{}.", module == Module::F08));
    }
    text
}

/// The abstract interfaces that differ only in their kind of handle.
fn callbacks() -> String {
    let interface = |name: String, kind: &str, dummies: &str, declarations: &str| {
        format!(
            "    subroutine MPI_{name}_function(object, {dummies})\n      import\n      type(MPI_{kind}) :: object\n      \
             {declarations}\n    end subroutine\n"
        )
    };
    let handlers = ["Comm", "File", "Session", "Win"]
        .map(|kind| interface(format!("{kind}_errhandler"), kind, "error_code", "integer :: error_code"));
    let attributes = [("Comm", "Comm"), ("Type", "Datatype"), ("Win", "Win")].map(|(name, kind)| {
        let shared = "integer :: keyval, ierror; integer(8) :: extra_state, value";
        let copy = format!("{shared}, copy; logical :: flag");
        interface(format!("{name}_copy_attr"), kind, "keyval, extra_state, value, copy, flag, ierror", &copy)
            + &interface(format!("{name}_delete_attr"), kind, "keyval, value, extra_state, ierror", shared)
    });
    handlers.concat() + &attributes.concat()
}

fn generic_name(call: &Call) -> &str {
    if OWN_GENERICS.contains(&&*call.name) { &call.name } else { call.name.trim_end_matches("_c") }
}

/// Declares specific procedures and their `PMPI` twins, under one generic name if that is given.
fn interfaces(generic: Option<&str>, specifics: &[(&Call, String, Module)]) -> String {
    let name = generic.map_or(String::new(), |name| format!(" MPI_{name}"));
    let bodies: String =
        specifics.iter().map(|(call, name, module)| interface(call, name, *module)).collect();
    let mut text = format!("  interface{name}\n{bodies}  end interface\n");
    for (_, name, _) in specifics {
        text += &format!("  procedure(MPI_{name}) :: PMPI_{name}\n");
    }
    if let Some(generic) = generic {
        let twins = Vec::from_iter(specifics.iter().map(|(_, name, _)| format!("PMPI_{name}"))).join(", ");
        text += &format!("  interface PMPI_{generic}\n    procedure {twins}\n  end interface\n");
    }
    text
}

fn interface(call: &Call, name: &str, module: Module) -> String {
    let mut dummies = Vec::from_iter(call.dummies().map(|parameter| &*parameter.keyword));
    let mut declarations: String =
        call.dummies().map(|parameter| declaration(call, parameter, module)).collect();
    if call.has_ierror() {
        dummies.push("ierror");
        declarations +=
            &format!("      integer{} :: ierror\n", if module == Module::F08 { ", optional" } else { "" });
    }
    let (result, unit) = match &*call.function.returns {
        "int" => ("", "subroutine"),
        "double" => ("real(8) ", "function"),
        _ => ("integer(8) ", "function"),
    };
    format!(
        "    {result}{unit} MPI_{name}({})\n      import\n{declarations}    end {unit}\n",
        dummies.join(", ")
    )
}

/// No dummy is `intent(out)`: a call may leave a result as it was, which the compiler would then be free to lose.
fn declaration(call: &Call, parameter: &Parameter, module: Module) -> String {
    let &Parameter { ref base, keyword: ref name, shape, direction, role, .. } = parameter;
    let is_f08 = module == Module::F08;
    if parameter.is_buffer() || role == "detached" && !is_f08 {
        // Without `target`, gfortran assumes that the call keeps no pointer to the buffer.
        return match () {
            _ if !is_f08 => {
                format!("      !GCC$ attributes no_arg_check :: {name}\n      type(*), target :: {name}(*)\n")
            }
            _ if call.is_nonblocking() || role == "address" => {
                format!("      type(*), target, asynchronous :: {name}(..)\n")
            }
            _ if direction == Direction::In => format!("      type(*), target, intent(in) :: {name}(..)\n"),
            _ => format!("      type(*), target :: {name}(..)\n"),
        };
    }
    let kind = match (&**base, role) {
        _ if parameter.is_callback() && is_f08 => return format!("      procedure(MPI_{base}) :: {name}\n"),
        _ if parameter.is_callback() => return format!("      external :: {name}\n"),
        (_, "logical") => "logical",
        (_, "pointer" | "detached") if module != Module::Mpi => "type(c_ptr)",
        (_, "state") if call.name == "Grequest_start" => "integer(8), target",
        ("void" | "Aint", _) if call.is_narrow() => "integer",
        ("void" | "Aint" | "Count" | "Offset", _) => "integer(8)",
        ("char", _) => "character(len=*)",
        _ if is_f08 && (base == "Status" || parameter.is_handle()) => &format!("type(MPI_{base})"),
        _ => "integer",
    };
    let dimensions = match (&**name, shape) {
        ("ranges", _) => "(3, *)",
        ("array_of_argv", _) => "(count, *)",
        (_, Shape::Array) if base == "Status" && !is_f08 => "(MPI_STATUS_SIZE, *)",
        _ if base == "Status" && !is_f08 => "(MPI_STATUS_SIZE)",
        (_, Shape::Array) if base != "char" || role == "arguments" => "(*)",
        _ => "",
    };
    let intent = if direction == Direction::In { ", intent(in)" } else { "" };
    format!("      {kind}{intent} :: {name}{dimensions}\n")
}
