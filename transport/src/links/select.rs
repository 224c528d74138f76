//! Which network transports a rank opens.

use crate::{Job, Network, Result};

/// Opens, best first, those that are allowed and work. `one_host` says that no peer is remote.
pub fn open_networks(_job: &Job, _one_host: bool) -> Result<Vec<Box<dyn Network>>> {
    Ok(Vec::new())
}
