//! What each parameter means, from its C declaration and from `roles.txt`.

use std::sync::LazyLock;

use mpi_lite_abi::{Function, entries};

pub const HANDLES: [&str; 11] =
    ["Comm", "Datatype", "Errhandler", "File", "Group", "Info", "Message", "Op", "Request", "Session", "Win"];

/// The second names of two datatypes.
pub const ALIASES: [(&str, &str); 2] =
    [("MPI_LONG_LONG_INT", "MPI_LONG_LONG"), ("MPI_C_COMPLEX", "MPI_C_FLOAT_COMPLEX")];

/// A call whose name has one of these takes a pointer to a handle that exists. Others make new handles.
const CONSUMERS: [&str; 11] = [
    "_free",
    "_commit",
    "_close",
    "_disconnect",
    "_finalize",
    "Wait",
    "Test",
    "Start",
    "Cancel",
    "Mrecv",
    "Imrecv",
];

static ROLES: LazyLock<Vec<(&str, &str, Option<&str>)>> =
    LazyLock::new(|| entries(include_str!("roles.txt")));

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    Value,
    Pointer,
    Array,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    In,
    Out,
    InOut,
}

pub struct Parameter {
    /// As in `mpi.h`.
    pub declaration: String,
    pub name: String,
    /// Its name in Fortran.
    pub keyword: String,
    /// The C type, without `const`, stars or `MPI_`.
    pub base: String,
    pub shape: Shape,
    pub direction: Direction,
    /// Its label in `roles.txt`, or nothing.
    pub role: &'static str,
    /// The last integer before it, which is the length of most arrays.
    pub count: String,
}

pub struct Call {
    /// Without `MPI_`.
    pub name: String,
    pub function: Function,
    pub parameters: Vec<Parameter>,
}

pub fn calls() -> Vec<Call> {
    mpi_lite_abi::functions().into_iter().map(Call::new).collect()
}

impl Call {
    fn new(function: Function) -> Self {
        let (name, mut count) = (function.name[4..].to_owned(), String::new());
        let mut parameters = Vec::new();
        for declaration in function.parameters.iter().filter(|text| !["void", "..."].contains(&text.as_str()))
        {
            let parameter = Parameter::new(name.trim_end_matches("_c"), declaration, &count);
            if parameter.shape == Shape::Value && ["int", "Count"].contains(&&*parameter.base) {
                count.clone_from(&parameter.name);
            }
            parameters.push(parameter);
        }
        Self { name, function, parameters }
    }

    pub fn has(&self, name: &str) -> bool {
        self.parameters.iter().any(|parameter| parameter.name == name)
    }

    pub fn returns_code(&self) -> bool {
        self.function.returns == "int"
    }

    pub fn is_tool(&self) -> bool {
        self.name.starts_with("T_")
    }

    pub fn converts_handle(&self) -> bool {
        self.name.ends_with("_toint") || self.name.ends_with("_fromint")
    }

    /// MPI-1's calls that have a successor for wide addresses. In Fortran they take default integers.
    pub fn is_narrow(&self) -> bool {
        self.function.area.starts_with("Removed")
            || ["Attr_", "Keyval_"].iter().any(|old| self.name.starts_with(old))
    }
}

impl Parameter {
    fn new(call: &str, declaration: &str, count: &str) -> Self {
        let is_const = declaration.starts_with("const ");
        let (base, rest) =
            declaration.trim_start_matches("const ").split_once(' ').expect("a type and a name");
        let (base, name) = (base.trim_start_matches("MPI_"), rest.trim_matches(['*', '[', ']', '3']));
        let listed = |is_keyword: bool| {
            let find =
                |word: &str| ROLES.iter().find(|entry| entry.1 == word && entry.2.is_some() == is_keyword);
            find(&format!("{call}.{name}")).or_else(|| find(name))
        };
        let role = match listed(false).map_or("", |entry| entry.0) {
            // The key of an info object is a string, and that of a split is an integer.
            "trimmed" if base != "char" => "",
            _ if base == "void" && call.ends_with("_end") => "address",
            role => role,
        };
        let shape = if rest.ends_with(']') || name == "statuses" || role == "weights" {
            Shape::Array
        } else if rest.starts_with('*') {
            Shape::Pointer
        } else {
            Shape::Value
        };
        let is_new_request = base == "Request" && call.contains("recv");
        let direction = if is_const || shape == Shape::Value {
            Direction::In
        } else if !is_new_request && CONSUMERS.iter().any(|part| call.contains(part)) {
            Direction::InOut
        } else {
            Direction::Out
        };
        Self {
            declaration: declaration.to_owned(),
            name: name.to_owned(),
            keyword: listed(true).and_then(|entry| entry.2).unwrap_or(name).to_owned(),
            base: base.to_owned(),
            shape,
            direction,
            role,
            count: count.to_owned(),
        }
    }

    pub fn is_handle(&self) -> bool {
        HANDLES.contains(&&*self.base)
    }

    pub fn is_callback(&self) -> bool {
        self.base.contains("_function")
    }

    /// What Fortran calls a choice buffer.
    pub fn is_buffer(&self) -> bool {
        self.base == "void" && ["", "address"].contains(&self.role)
    }
}
