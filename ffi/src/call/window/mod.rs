//! One-sided calls.

mod access;
mod manage;
mod synchronise;
