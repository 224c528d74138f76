//! One-sided access to windows that the origin cannot map: the engine's second client.
//!
//! Each frame of an access says in full where its bytes belong, so the target applies it on arrival and keeps no state.
//! Frames arrive in order, and so do the target's replies. A reply therefore needs no id, and confirms all that came before.

mod awaited;
mod control;
mod footprint;
mod origin;
mod regions;
mod step;
mod sync;
mod target;
mod wire;

pub use control::{Control, LockKind};
pub use footprint::Footprint;
pub(super) use origin::Origin;
pub use regions::Regions;
pub(super) use step::Step;
pub use step::{Access, Completion};
pub use target::Exposed;
pub(super) use target::Target;
pub use wire::{ADDRESS_BITS, PUT_OR_GET};
