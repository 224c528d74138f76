//! Reduction operations.

mod catalogue;
mod kernel;
mod number;
mod reduction;
mod software;
#[cfg(test)]
mod tests;

use std::fmt;
use std::sync::Arc;

pub(crate) use catalogue::find as find_kernel;
pub(crate) use kernel::Kernel;
pub use reduction::Reduction;
pub(crate) use reduction::{STAGE, combine_streams};

macro_rules! operators {
    ($($variant:ident = $handle:literal, $name:literal;)*) => {
        /// A predefined operation. `Replace` and `NoOp` belong to one-sided calls, and reduce nothing.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[repr(u8)]
        pub enum Operator {
            $(#[doc = concat!("`", $name, "`.")] $variant = $handle,)*
        }

        impl Operator {
            #[cfg(test)]
            const ALL: &[Self] = &[$(Self::$variant),*];

            /// The operation that has this handle in the standard ABI.
            #[inline]
            pub const fn from_handle(handle: usize) -> Option<Self> {
                match handle { $($handle => Some(Self::$variant),)* _ => None }
            }

            /// Its place among the names that a signature has for operations, after a user's.
            #[inline(always)]
            pub(crate) const fn place(self) -> u8 {
                enum Place { _User, $($variant),* }
                match self { $(Self::$variant => Place::$variant as u8,)* }
            }

            /// Its name in C.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }
        }
    };
}

operators! {
    Sum = 0x21, "MPI_SUM";
    Min = 0x22, "MPI_MIN";
    Max = 0x23, "MPI_MAX";
    Product = 0x24, "MPI_PROD";
    BitAnd = 0x28, "MPI_BAND";
    BitOr = 0x29, "MPI_BOR";
    BitXor = 0x2a, "MPI_BXOR";
    And = 0x30, "MPI_LAND";
    Or = 0x31, "MPI_LOR";
    Xor = 0x32, "MPI_LXOR";
    MinLoc = 0x38, "MPI_MINLOC";
    MaxLoc = 0x39, "MPI_MAXLOC";
    Replace = 0x3c, "MPI_REPLACE";
    NoOp = 0x3d, "MPI_NO_OP";
}

/// A predefined operation or a user's. A clone shares the function, and keeps it alive.
#[derive(Clone)]
pub struct Op(Repr);

#[derive(Clone)]
enum Repr {
    Predefined(Operator),
    User { function: UserFunction, commutes: bool },
}

/// See [`Op::user`].
pub(crate) type UserFunction = Arc<dyn Fn(*const u8, *mut u8, usize) + Send + Sync>;

impl Op {
    /// A predefined operation.
    #[inline]
    pub const fn predefined(operator: Operator) -> Self {
        Self(Repr::Predefined(operator))
    }

    /// An associative operation. `function(left, right, count)` replaces each of the `count` items at
    /// `right` by `left op right`. Both are laid out as the datatype of the reduction says.
    pub fn user(
        commutes: bool,
        function: impl Fn(*const u8, *mut u8, usize) + Send + Sync + 'static,
    ) -> Self {
        Self(Repr::User { function: Arc::new(function), commutes })
    }

    /// Whether the order of its operands is free.
    #[inline]
    pub fn commutes(&self) -> bool {
        match self.0 {
            Repr::Predefined(operator) => !matches!(operator, Operator::Replace | Operator::NoOp),
            Repr::User { commutes, .. } => commutes,
        }
    }
}

impl From<Operator> for Op {
    #[inline]
    fn from(operator: Operator) -> Self {
        Self::predefined(operator)
    }
}

impl fmt::Debug for Op {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self.0 {
            Repr::Predefined(operator) => operator.name(),
            Repr::User { .. } => "a user operation",
        })
    }
}
