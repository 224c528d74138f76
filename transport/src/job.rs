//! What every transport is told about the job.

use std::io;
use std::sync::Arc;

use hmac::{Hmac, Mac};
use mpi_lite_bootstrap::{Bootstrap, Settings};
use sha2::Sha256;

use crate::{Error, Fence, Location, Peer, Result};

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
    /// How this process fences the others of its host.
    pub(crate) fence: Fence,
}

impl Job {
    /// Shares a fresh secret through the launcher. Every rank calls it.
    pub fn join(bootstrap: &dyn Bootstrap, settings: Settings) -> Result<Self> {
        let fence = Fence::register();
        let here = Location { rank: Peer(bootstrap.rank()), host: mpi_lite_bootstrap::host_name() };
        if bootstrap.rank() == 0 {
            let failed = |cause| Error::Open {
                here: here.clone(),
                transport: "the job's secret",
                cause: Arc::new(cause),
            };
            bootstrap.put("secret", &random::<32>().map_err(failed)?)?;
        }
        bootstrap.barrier("waiting for every rank to start")?;
        Ok(Self {
            me: here.rank,
            size: bootstrap.size(),
            host: here.host,
            secret: Secret(bootstrap.get(0, "secret")?),
            settings,
            fence,
        })
    }

    /// This rank and its host, for messages.
    pub fn location(&self) -> Location {
        Location { rank: self.me, host: self.host.clone() }
    }
}

/// Up to 256 unguessable bytes.
pub(crate) fn random<const N: usize>() -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    rustix::io::retry_on_intr(|| rustix::rand::getrandom(&mut bytes, rustix::rand::GetRandomFlags::empty()))?;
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

    /// A number that all ranks of the job agree on, and that no one else can guess.
    pub fn number(&self, purpose: &[u8]) -> u64 {
        bytemuck::pod_read_unaligned(&self.sign(purpose)[..8])
    }

    fn mac(&self, statement: &[u8]) -> Hmac<Sha256> {
        Hmac::new_from_slice(&self.0).expect("HMAC takes a key of any length").chain_update(statement)
    }
}
