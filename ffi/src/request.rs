//! Requests. A call that starts an operation ends with `request.set(Request::started(id, comm))`.

use crate::prelude::*;

pub struct RequestObject;

impl Object for RequestObject {}
