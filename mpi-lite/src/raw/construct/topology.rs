//! Communicators with a Cartesian topology. Ranks are never reordered.

use crate::raw::{Cartesian, Collective, Communicator};
use crate::{Error, ErrorClass, Result};

impl Communicator {
    /// The grid, if the communicator has one.
    pub fn topology(&self) -> Option<&Cartesian> {
        self.topology.as_ref()
    }

    /// The grid, for a call that needs one.
    pub fn grid(&self) -> Result<&Cartesian> {
        self.topology()
            .ok_or_else(|| Error::new(ErrorClass::Topology, "the communicator has no Cartesian topology"))
    }

    /// The rank that this one would have in `grid`, unless it is left over.
    pub fn rank_in_grid(&self, grid: &Cartesian) -> Result<Option<usize>> {
        if grid.size() > self.intra()?.size() {
            let message =
                format!("the grid has {} points, but there are only {} ranks", grid.size(), self.size());
            return Err(Error::new(ErrorClass::Arg, message));
        }
        Ok((self.rank < grid.size()).then_some(self.rank))
    }

    /// The first ranks, as the points of `grid`.
    pub fn with_grid(&self, grid: Cartesian) -> Result<Option<Self>> {
        let rank = self.rank_in_grid(&grid)?;
        let context = self.agree_on_context(Collective::CartCreate)?;
        let group = self.group().include(0..grid.size())?;
        Ok(rank.map(|_| self.child(context, group, None).laid_out(grid)))
    }

    /// The ranks whose coordinates differ from this one's only in the `kept` dimensions.
    pub fn sub_grid(&self, kept: &[bool]) -> Result<Self> {
        let (grid, ranks) = self.grid()?.slice(self.rank, kept)?;
        let context = self.agree_on_context(Collective::CartSub)?;
        Ok(self.child(context, self.group().include(ranks)?, None).laid_out(grid))
    }

    fn laid_out(mut self, grid: Cartesian) -> Self {
        self.topology = Some(grid);
        self
    }
}
