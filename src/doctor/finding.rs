//! What the doctor finds wrong.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    /// Jobs fail until it is put right.
    Problem,
    /// Jobs may be slow, or not do what was meant.
    Warning,
}

/// Something that is wrong, and what to do about it.
#[derive(Serialize, Deserialize)]
pub struct Finding {
    pub level: Level,
    pub message: String,
    /// Where it holds; empty if it is not about a host.
    pub hosts: Vec<String>,
}

impl Level {
    pub fn finding(self, message: impl Into<String>) -> Finding {
        Finding { level: self, message: message.into(), hosts: Vec::new() }
    }
}
