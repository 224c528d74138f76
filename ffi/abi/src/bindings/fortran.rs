//! The C functions that Fortran calls. One source serves both the standard ABI and MPICH's.
//!
//! The three bindings pass everything but buffers alike, so they share one wrapper. A function with a buffer
//! has a second one for `mpi_f08`, which gets the buffer's descriptor and calls the first.

use crate::parameter::{Call, Direction, Parameter, Shape};
use crate::wrapper::{self, Step};

/// Which bindings have a function.
impl Call {
    pub fn is_in_mpif(&self) -> bool {
        !(self.is_tool() || self.converts_handle() || self.name.ends_with("_c"))
    }

    /// A `_c` form is left out if Fortran could not tell it from the plain one.
    pub fn is_in_f08(&self, all: &[Call]) -> bool {
        let types =
            |call: &Call| Vec::from_iter(call.parameters.iter().map(|it| it.base.replace("Aint", "Count")));
        let plain = all.iter().find(|other| self.name.strip_suffix("_c") == Some(&other.name));
        !(self.is_tool() || self.converts_handle() || self.is_narrow())
            && plain.is_none_or(|plain| types(plain) != types(self))
    }

    /// The parameters that Fortran passes, but for `ierror`.
    pub fn dummies(&self) -> impl Iterator<Item = &Parameter> {
        self.parameters.iter().filter(|parameter| parameter.role != "arguments" || !self.has("argc"))
    }

    pub fn has_ierror(&self) -> bool {
        self.returns_code() && self.name != "Pcontrol"
    }

    fn has_buffer(&self) -> bool {
        self.parameters.iter().any(Parameter::is_buffer)
    }

    /// The end of the name of its specific procedure in `mpi_f08`.
    pub fn f08_suffix(&self) -> &'static str {
        if self.has_buffer() { "_f08ts" } else { "_f08" }
    }

    /// Whether it may use its buffers after it has returned.
    pub fn is_nonblocking(&self) -> bool {
        self.has("request") || self.has("win") || self.name.contains("_begin")
    }
}

pub fn wrappers(calls: &[Call]) -> String {
    let mut text = "#include \"fortran/callbacks.h\"\n#include \"fortran/section.h\"\n".to_owned();
    for call in calls.iter().filter(|call| call.is_in_mpif() || call.is_in_f08(calls)) {
        let (name, symbol) = (&call.name, call.name.to_lowercase());
        // A call that `mpif.h` lacks has only its `mpi_f08` form.
        text += &wrapper(call, name, !call.is_in_mpif());
        if call.is_in_mpif() {
            text += &format!("EXPORT_F77(fortran_{name}, {symbol});\n");
            if call.has("baseptr") {
                text += &format!("EXPORT_F77(fortran_{name}, {symbol}_cptr);\n");
            }
        }
        if call.is_in_f08(calls) {
            let (suffix, own_name) = (call.f08_suffix(), format!("{name}_f08"));
            let own = if call.has_buffer() {
                Some(descriptor_wrapper(call, &own_name))
            } else if call.has("buffer_addr") && call.is_in_mpif() {
                Some(wrapper(call, &own_name, true))
            } else {
                None
            };
            let function = if own.is_some() { &own_name } else { name };
            text += &own.unwrap_or_default();
            text += &format!("EXPORT_F08(fortran_{function}, {symbol}{suffix});\n");
        }
    }
    text
}

/// The C parameters. A string's length follows all others.
fn signature(call: &Call, buffer: &str) -> String {
    let declare = |parameter: &Parameter| {
        let c_type = match &*parameter.base {
            _ if parameter.is_callback() => return format!("Function {}", parameter.name),
            _ if parameter.is_buffer() => buffer,
            _ if ["attribute", "state"].contains(&parameter.role) => address_type(call),
            "Aint" => address_type(call),
            "Count" | "Offset" => "MPI_Count",
            base @ ("char" | "void") => base,
            _ => "MPI_Fint",
        };
        format!("{c_type} *{}", parameter.name)
    };
    let ierror = call.has_ierror().then(|| "MPI_Fint *ierror".to_owned());
    wrapper::list(
        call.dummies().map(declare).chain(ierror).chain(lengths(call).map(|len| format!("size_t {len}"))),
    )
}

fn lengths(call: &Call) -> impl Iterator<Item = String> {
    call.dummies()
        .filter(|parameter| parameter.base == "char")
        .map(|parameter| format!("{}_length", parameter.name))
}

fn address_type(call: &Call) -> &'static str {
    if call.is_narrow() { "MPI_Fint" } else { "MPI_Aint" }
}

fn wrapper(call: &Call, name: &str, is_f08: bool) -> String {
    let body =
        wrapper::body(call, &format!("FORWARD({})", call.name), |parameter| step(call, parameter, is_f08));
    let (returns, end) = if call.has_ierror() {
        ("void", "if (ierror) *ierror = code;")
    } else if call.returns_code() {
        ("void", "(void)code;")
    } else {
        (&*call.function.returns, "return code;")
    };
    format!("\nstatic {returns} fortran_{name}({}) {{\n{body}    {end}\n}}\n", signature(call, "void"))
}

fn step(call: &Call, parameter: &Parameter, is_f08: bool) -> Step {
    let &Parameter { shape, direction, role, ref count, .. } = parameter;
    match (&*parameter.base, role) {
        ("Request", _) if direction != Direction::Out && call.function.area.starts_with("Requests") => {
            requests(call, parameter)
        }
        _ if parameter.is_handle() => wrapper::handle(call, parameter, "*"),
        _ if parameter.is_callback() => wrapper::callback(call, parameter),
        _ if parameter.is_buffer() => Step::passing("buffer_in(@)"),
        ("Status", _) => Step::passing("status_in(@)"),
        // Spawning fails before it would read them.
        (_, "arguments") if !call.has("argc") => Step::new("(void)@, (void)@_length;", "NULL", ""),
        (_, "arguments") => Step::passing("0"),
        ("char", _) if direction == Direction::In => {
            Step::new("SCRATCH(@);", format!("text_in(&@_scratch, @, @_length, {})", role == "trimmed"), "")
        }
        ("char", _) => Step::new("TEXT_OUT(c_@);", "c_@", "text_out(c_@, @, @_length);"),
        // As in other MPIs, a generalized request's callbacks get the program's variable, and not a copy.
        (_, "state") if call.name == "Grequest_start" => wrapper::closure(call, "@"),
        (_, "state") => wrapper::closure(call, "(void *)(intptr_t)*@"),
        (_, "attribute") if call.has("flag") => Step::new(
            "void *c_@;",
            "&c_@",
            format!("if (!code && *flag) *@ = attribute_out(key_in(*{count}), c_@);"),
        ),
        (_, "attribute") => Step::new("void *c_@ = new_box(*@);", "c_@", "if (code) free_if_box(c_@);"),
        (_, "key") if shape == Shape::Value => Step::passing("key_in(*@)"),
        // The older bindings pass the buffer itself here, which must stay as it is.
        (_, "detached") if !is_f08 => Step::new("void *c_@;\n    (void)@;", "&c_@", ""),
        (_, "weights") => Step::passing("weights_in(@)"),
        (_, "capacity") => {
            Step::new("int c_@ = *@ > 0 ? *@ + 1 : *@;", "&c_@", "*@ = c_@ > 0 ? c_@ - 1 : c_@;")
        }
        (_, "index") if shape == Shape::Array => {
            Step::new("", "@", "if (!code || code == MPI_ERR_IN_STATUS) count_from_one(@, *outcount);")
        }
        (_, "index") => Step::new("*@ = MPI_UNDEFINED;", "@", "count_from_one(@, 1);"),
        ("Aint", _) if call.is_narrow() && shape == Shape::Array => {
            Step::new(format!("ARRAY(MPI_Aint, @, *{count}, @[at]);"), "c_@", "")
        }
        ("Aint", _) if call.is_narrow() && shape == Shape::Pointer => {
            Step::new("MPI_Aint c_@;", "&c_@", "if (!code) *@ = c_@;")
        }
        _ if shape == Shape::Value => Step::passing("*@"),
        _ if parameter.name == "ranges" => Step::passing("(int(*)[3])@"),
        _ => Step::passing("@"),
    }
}

/// A request that exists may own copies of array sections: see `section.h`.
fn requests(call: &Call, parameter: &Parameter) -> Step {
    let mut step = wrapper::handle(call, parameter, "*");
    let len = if parameter.shape == Shape::Array { format!("*{}", parameter.count) } else { "1".to_owned() };
    let take = format!("\n    Copy *copies = take_copies(@, {len});");
    match &*call.name {
        "Cancel" | "Grequest_complete" => {}
        "Start" | "Startall" => step.before += &format!("{take}\n    if (copies) refill(copies);"),
        "Request_free" => step.before += &format!("{take}\n    if (copies) abandon(copies);"),
        _ => {
            step.before += &take;
            step.after += "\n    if (copies) settle(copies, @);";
        }
    }
    step
}

/// Makes each buffer one that the plain wrapper can take.
fn descriptor_wrapper(call: &Call, name: &str) -> String {
    // The count and datatype after a buffer describe just that buffer, except where they are those of each
    // peer's block, or where a reduction's two buffers share them.
    let is_per_peer =
        ["gather", "scatter", "alltoall"].iter().any(|part| call.name.to_lowercase().contains(part));
    let is_reduction = call.has("op") && !call.has("win");
    let has_single_blocks = !is_per_peer && !is_reduction;
    let mut before = String::new();
    let mut arguments = Vec::from_iter(call.dummies().map(|dummy| dummy.name.clone()));
    for (at, buffer) in call.parameters.iter().enumerate().filter(|(_, parameter)| parameter.is_buffer()) {
        let name = &buffer.name;
        let usage = if buffer.direction == Direction::In { "READ" } else { "WRITTEN" };
        match &call.parameters[at + 1..] {
            _ if buffer.role == "address" => arguments[at] = format!("{name}->base"),
            [count, datatype, ..]
                if has_single_blocks && count.shape == Shape::Value && datatype.base == "Datatype" =>
            {
                let usage = if call.is_nonblocking() && !call.has("request") { "UNCOPIED" } else { usage };
                before += &format!(
                    "    Block {name}_block = block_of(&sections, {name}, *{}, *{}, {usage});\n",
                    count.name, datatype.name
                );
                let width = if count.base == "int" { "MPI_Fint" } else { "MPI_Count" };
                let parts = [
                    format!("{name}_block.address"),
                    format!("&({width}){{{name}_block.count}}"),
                    format!("&{name}_block.datatype"),
                ];
                arguments.splice(at..at + 3, parts);
            }
            _ => arguments[at] = format!("contiguous(&sections, {name}, {usage})"),
        }
    }
    let arguments = wrapper::list(arguments.into_iter().chain(["&code".to_owned()]).chain(lengths(call)));
    let request = if call.has("request") { "code ? NULL : request" } else { "NULL" };
    format!(
        "\nstatic void fortran_{name}({}) {{\n    Sections sections = {{0}};\n    MPI_Fint code;\n{before}    \
         fortran_{}({arguments});\n    finish_sections(&sections, {request}, {});\n    if (ierror) *ierror = code;\n}}\n",
        signature(call, "const Descriptor"),
        call.name,
        call.name.contains("_init"),
    )
}
