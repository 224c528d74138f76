//! Probes, and the messages that matched probes give.

use crate::prelude::*;

pub struct MessageObject;

impl Object for MessageObject {}
