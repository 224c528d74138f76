//! The parts of a C function that converts its arguments, calls another, and converts the results.
//!
//! Both bindings hold handles as integers, and call back functions of another type, so those parts are here.

use crate::parameter::{Call, Direction, Parameter, Shape};

/// What one parameter adds to a wrapper. In each part, `@` stands for its name.
pub struct Step {
    pub before: String,
    pub argument: String,
    pub after: String,
}

impl Step {
    pub fn new(before: impl Into<String>, argument: impl Into<String>, after: impl Into<String>) -> Self {
        Self { before: before.into(), argument: argument.into(), after: after.into() }
    }

    pub fn passing(argument: impl Into<String>) -> Self {
        Self::new("", argument, "")
    }
}

/// The statements that call `target`, and leave its result in `code`.
pub fn body(call: &Call, target: &str, step: impl Fn(&Parameter) -> Step) -> String {
    let steps: Vec<_> = call.parameters.iter().map(|parameter| (&parameter.name, step(parameter))).collect();
    let parts = |part: fn(&Step) -> &String| {
        let named = steps.iter().map(move |(name, step)| part(step).replace('@', name));
        named.filter(|text| !text.is_empty())
    };
    let lines = |part| parts(part).map(|text| format!("    {text}\n")).collect::<String>();
    format!(
        "{}    {} code = {target}({});\n{}",
        lines(|step| &step.before),
        call.function.returns,
        parts(|step| &step.argument).collect::<Vec<_>>().join(", "),
        lines(|step| &step.after),
    )
}

/// A C parameter list.
pub fn list(declarations: impl IntoIterator<Item = String>) -> String {
    let list = Vec::from_iter(declarations).join(", ");
    if list.is_empty() { "void".to_owned() } else { list }
}

/// How many elements an array has. `star` is how the wrapper reads a parameter that C takes by value.
pub fn length(call: &Call, parameter: &Parameter, star: &str) -> String {
    let peers = |side| {
        let counter = if call.name.to_lowercase().contains("neighbor") {
            format!("{side}_degree")
        } else {
            "peers".to_owned()
        };
        format!("{counter}(Comm_in({star}comm))")
    };
    match &*parameter.name {
        "sendtypes" => format!("buffer_in(sendbuf) == MPI_IN_PLACE ? 0 : {}", peers("out")),
        "recvtypes" => peers("in"),
        "destinations" if call.has("degrees") => format!("edge_count(degrees, {star}n)"),
        _ => format!("{star}{}", parameter.count),
    }
}

/// A handle, a pointer to one, or an array of them.
pub fn handle(call: &Call, parameter: &Parameter, star: &str) -> Step {
    let (kind, len) = (&parameter.base, length(call, parameter, star));
    let null = format!("MPI_{}_NULL", kind.to_uppercase());
    let (before, argument) = match (parameter.shape, parameter.direction) {
        (Shape::Value, _) => return Step::passing(format!("{kind}_in({star}@)")),
        (Shape::Pointer, Direction::Out) => {
            (format!("MPI_{kind} c_@ = NO_HANDLE({kind});"), "@ ? &c_@ : NULL")
        }
        (Shape::Pointer, _) => (format!("MPI_{kind} c_@ = @ ? {kind}_in(*@) : {null};"), "@ ? &c_@ : NULL"),
        (Shape::Array, Direction::Out) => (format!("ARRAY(MPI_{kind}, @, {len}, NO_HANDLE({kind}));"), "c_@"),
        (Shape::Array, _) => (format!("ARRAY(MPI_{kind}, @, {len}, {kind}_in(@[at]));"), "c_@"),
    };
    let (each, ours, theirs) = if parameter.shape == Shape::Array {
        ("EACH(@) ", "c_@[at]", "@[at]")
    } else {
        ("if (@) ", "c_@", "*@")
    };
    let after = match parameter.direction {
        Direction::In => String::new(),
        Direction::Out => format!("{each}if ({ours} != NO_HANDLE({kind})) {theirs} = {kind}_out({ours});"),
        // A call changes a handle that exists only by making it null.
        Direction::InOut => format!("{each}if ({ours} == {null}) {theirs} = {kind}_out({null});"),
    };
    Step::new(before, argument, after)
}

/// The library calls an adapter, which finds the program's function in a closure or through a trampoline.
pub fn callback(call: &Call, parameter: &Parameter) -> Step {
    let kind = &parameter.base;
    if !call.function.in_subset {
        unused()
    } else if !call.has("extra_state") {
        Step::passing(format!("(MPI_{kind} *)trampoline((Function){kind}_adapter, @)"))
    } else if kind == "Grequest_free_function" {
        // This adapter also frees the closure, so it is needed even if the program gave no function.
        Step::passing(format!("{kind}_adapter"))
    } else {
        Step::passing(format!("@ ? {kind}_adapter : NULL"))
    }
}

/// The program's functions and its `state`, as the state that the adapters get.
pub fn closure(call: &Call, state: &str) -> Step {
    if !call.function.in_subset {
        return unused();
    }
    let functions = call.parameters.iter().filter(|parameter| parameter.is_callback());
    let functions = list(functions.map(|parameter| parameter.name.clone()));
    let keeper = if call.name == "Grequest_start" { "new_closure" } else { "lasting_closure" };
    Step::passing(format!("{keeper}((Closure){{{{{functions}}}, {state}}})"))
}

/// A call outside the subset fails before it would use a callback or its state.
fn unused() -> Step {
    Step::new("(void)@;", "NULL", "")
}
