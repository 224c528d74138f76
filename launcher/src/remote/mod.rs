//! Agents on other hosts: starting them, and talking to them over their standard input and output.

mod command;
mod connections;
mod error_output;
mod heartbeat;
pub mod lines;
mod link;
mod relay;

pub use command::{AGENT_FLAG, invocation, needs_every_host};
pub use link::{Parent, start};
pub use relay::serve_as_agent;
