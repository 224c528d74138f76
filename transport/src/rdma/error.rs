//! Why a device cannot be used, or has failed.

use std::net::Ipv6Addr;

use crate::Cause;

pub type Result<T, E = DeviceError> = std::result::Result<T, E>;

/// Each message follows the name of the device that it is about.
#[derive(Debug, thiserror::Error)]
pub enum DeviceError {
    // It is ruled out.
    #[error("a rank uses one device, and another comes first")]
    NotFirst,
    #[error("it is not among the equal adapters that come first")]
    NotEqual,
    #[error("MPI_LITE_INTERFACES leaves it out")]
    Excluded,
    #[error("its state is {0}")]
    Inactive(String),
    #[error("{0} is the better fabric, and libfabric drives it")]
    Outranked(String),
    #[error("it only manages switches, and reaches no other host")]
    ForManagement,
    #[error("it is neither InfiniBand nor RoCE")]
    UnknownFabric,
    #[error("its fabric is left to libfabric")]
    LeftToLibfabric,
    #[error("not loaded, since no fabric of this host needs it")]
    NotLoaded,
    #[error("no fabric of this host needs it")]
    NotNeeded,
    #[error("a job on one host keeps to loopback")]
    NotLoopback,
    #[error("it reaches only this host")]
    OnlyLocal,
    #[error(
        "it needs a memory monitor, and has none. Allow userfaultfd (vm.unprivileged_userfaultfd), \
         or set FI_MR_CACHE_MONITOR=memhooks. Do not set FI_MR_CACHE_MAX_COUNT or FI_MR_CACHE_MAX_SIZE to 0"
    )]
    NoMonitor,
    #[error("it is no hardware; FI_PROVIDER can choose it")]
    NotHardware,

    // It cannot be opened.
    #[error("loading failed: {0}")]
    Load(&'static libloading::Error),
    #[error(transparent)]
    Interfaces(Cause),
    #[error("no provider has a reliable endpoint{setting}: {cause}")]
    NoProvider { setting: String, cause: Box<Self> },
    #[error("ibv_get_device_list lacks it: its driver (ibverbs-providers) or /dev/infiniband is missing")]
    NoDriver,
    #[error("it has no address")]
    NoAddress,
    #[error("it belongs to no partition")]
    NoPartition,
    #[error("it has no shared receive queue")]
    NoSharedQueue,
    #[error("its queues, messages or tags are too short")]
    TooSmall,
    #[error("a message to itself failed: {0}")]
    LoopbackFailed(Box<Self>),
    #[error("a message to itself did not arrive")]
    LoopbackSilent,

    // It cannot reach a peer.
    #[error("the peer's address is garbled")]
    GarbledAddress,
    #[error("one end has {0}, the other {1}")]
    OtherKind(String, String),
    #[error("{0} and {1} are in different subnets")]
    OtherSubnet(Ipv6Addr, Ipv6Addr),
    #[error("the partition keys {0:#06x} and {1:#06x} do not match")]
    OtherPartition(u16, u16),

    // A call or a request has failed. `cause` is in the library's words.
    #[error("{step} failed: {cause}{advice}")]
    Call { step: &'static str, cause: String, advice: String },
    #[error("{0} has reported: {1}")]
    Fatal(String, String),
    #[error("a send ended with: {0}")]
    Send(String),
    #[error("{request} ended with: {cause}. A peer has ended, or a link is down")]
    Request { request: &'static str, cause: String },
}
