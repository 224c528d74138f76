//! Reduction operations.

use crate::prelude::*;

pub struct OpObject;

impl Object for OpObject {}
