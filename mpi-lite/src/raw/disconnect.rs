//! `MPI_Comm_disconnect`.

use super::collective::barrier;
use super::communicator::Communicator;
use crate::collective_kind::Collective;
use crate::deadlock::Call;
use crate::engine::Stage;
use crate::error::Result;

impl Communicator {
    /// Waits until every rank has made this call, and this rank's operations on the communicator are
    /// complete. That includes those whose requests were freed.
    pub fn disconnect(&self) -> Result<()> {
        let ((everyone, rank), context) = (self.everyone(), self.context());
        let port = self.collective_among(Collective::CommDisconnect, everyone, rank);
        port.run(barrier(&port))?;
        self.runtime.wait_until(Call::named(Collective::CommDisconnect.name()), |engine, waker| {
            let open = engine
                .pending()
                .filter(|pending| !matches!(pending.stage, Stage::Unexpected | Stage::Probed))
                .find_map(|pending| pending.id.filter(|_| pending.envelope.context() == context));
            let Some(id) = open else { return Some(()) };
            // A request has one waker, which belongs to its owner if it still has one.
            if !engine.requests().is_active(id) {
                engine.requests().poll(id, waker);
            }
            None
        });
        Ok(())
    }
}
