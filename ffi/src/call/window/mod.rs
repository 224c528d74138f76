//! One-sided calls.

mod access;
mod life;
mod synchronise;
