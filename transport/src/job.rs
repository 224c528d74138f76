//! What every transport is told about the job.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::{self, JoinHandle};

use hmac::{Hmac, Mac};
pub(crate) use mpi_lite_bootstrap::with_signals_blocked;
use mpi_lite_bootstrap::{Bootstrap, Settings};
use sha2::Sha256;

use crate::{Error, Fence, Peer, Result};

/// One rank's view of its job.
#[derive(Clone)]
pub struct Job {
    /// This rank.
    pub me: Peer,
    /// The number of ranks.
    pub size: u32,
    /// This host's name. It is for messages, and decides nothing.
    pub host: String,
    /// Known to the job's ranks alone.
    pub secret: Secret,
    /// What the user chose.
    pub settings: Settings,
    /// The threads that transports have started.
    pub services: Arc<Service>,
    /// This process's way to fence.
    pub fence: Fence,
}

impl Job {
    /// Shares a fresh secret through the launcher. Every rank calls it.
    pub fn join(bootstrap: &dyn Bootstrap, settings: Settings) -> Result<Self> {
        let fence = Fence::register();
        if bootstrap.rank() == 0 {
            bootstrap.put("secret", &random::<32>()?)?;
        }
        bootstrap.barrier("waiting for every rank to start")?;
        Ok(Self {
            me: Peer(bootstrap.rank()),
            size: bootstrap.size(),
            host: rustix::system::uname().nodename().to_string_lossy().into_owned(),
            secret: Secret(bootstrap.get(0, "secret")?),
            settings,
            services: Arc::default(),
            fence,
        })
    }
}

/// Up to 256 unguessable bytes.
pub(crate) fn random<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    rustix::io::retry_on_intr(|| rustix::rand::getrandom(&mut bytes, rustix::rand::GetRandomFlags::empty()))
        .map_err(|error| Error(format!("getrandom failed: {error}")))?;
    Ok(bytes)
}

/// The key with which ranks prove that they belong to the job.
#[derive(Clone)]
pub struct Secret(pub Vec<u8>);

impl Secret {
    /// A proof, bound to `statement`, that reveals nothing of the secret.
    pub fn sign(&self, statement: &[u8]) -> [u8; 32] {
        self.mac(statement).finalize().into_bytes().into()
    }

    /// Checks a proof in constant time.
    pub fn verify(&self, statement: &[u8], proof: &[u8]) -> bool {
        self.mac(statement).verify_slice(proof).is_ok()
    }

    fn mac(&self, statement: &[u8]) -> Hmac<Sha256> {
        Hmac::new_from_slice(&self.0).expect("HMAC takes a key of any length").chain_update(statement)
    }
}

/// Starts and counts the library's own threads, so that they can be told from the program's.
#[derive(Debug, Default)]
pub struct Service {
    running: AtomicUsize,
}

impl Service {
    /// Starts a thread with every signal blocked, so that the program's handlers never run on it.
    pub fn spawn(
        self: &Arc<Self>,
        name: &str,
        work: impl FnOnce() + Send + 'static,
    ) -> io::Result<JoinHandle<()>> {
        let service = Arc::clone(self);
        let counted = move || {
            service.running.fetch_add(1, Ordering::SeqCst);
            work();
            service.running.fetch_sub(1, Ordering::SeqCst);
        };
        with_signals_blocked(|| thread::Builder::new().name(name.to_owned()).spawn(counted))
    }

    /// How many run now. It is never too high.
    pub fn running(&self) -> usize {
        self.running.load(Ordering::SeqCst)
    }
}
