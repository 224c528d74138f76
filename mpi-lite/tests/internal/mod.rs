//! Tests of the engine and the deadlock proof. Those are not public, so these compile as part of the crate.

mod garbled;
mod matching;
mod modelled_link;
mod reports;
mod simulator;
