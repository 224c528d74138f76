//! The kinds of collective call, and how their messages are tagged.

macro_rules! collectives {
    ($($kind:ident $name:literal $($persistent:ident)?,)*) => {
        /// Which collective call a message belongs to. Messages of different calls never match,
        /// so ranks that disagree get a deadlock report, not each other's data.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Collective {
            $(#[doc = concat!("`", $name, "`.")] $kind,)*
            $($(#[doc = concat!("`", $name, "_init`.")] $persistent,)?)*
        }

        impl Collective {
            const ALL: &[Self] = &[$(Self::$kind,)* $($(Self::$persistent,)?)*];

            /// The name of its blocking form, or of the call that made it persistent.
            #[inline]
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$kind => $name, $(Self::$persistent => concat!($name, "_init"),)?)*
                }
            }

            /// Its persistent form, if it has one.
            pub(crate) fn persistent(self) -> Self {
                match self {
                    $($(Self::$kind => Self::$persistent,)?)*
                    other => other,
                }
            }

            /// Whether it is a persistent form. Those are numbered apart from a communicator's other calls.
            pub(crate) fn is_persistent(self) -> bool {
                matches!(self, $($(| Self::$persistent)?)*)
            }
        }
    };
}

collectives! {
    Barrier "MPI_Barrier" BarrierInit,
    Bcast "MPI_Bcast" BcastInit,
    Gather "MPI_Gather" GatherInit,
    Gatherv "MPI_Gatherv" GathervInit,
    Scatter "MPI_Scatter" ScatterInit,
    Scatterv "MPI_Scatterv" ScattervInit,
    Allgather "MPI_Allgather" AllgatherInit,
    Allgatherv "MPI_Allgatherv" AllgathervInit,
    Alltoall "MPI_Alltoall" AlltoallInit,
    Alltoallv "MPI_Alltoallv" AlltoallvInit,
    Alltoallw "MPI_Alltoallw" AlltoallwInit,
    Reduce "MPI_Reduce" ReduceInit,
    Allreduce "MPI_Allreduce" AllreduceInit,
    ReduceScatter "MPI_Reduce_scatter" ReduceScatterInit,
    ReduceScatterBlock "MPI_Reduce_scatter_block" ReduceScatterBlockInit,
    Scan "MPI_Scan" ScanInit,
    Exscan "MPI_Exscan" ExscanInit,
    CommDup "MPI_Comm_dup",
    CommSplit "MPI_Comm_split",
    CommCreate "MPI_Comm_create",
    CommCreateGroup "MPI_Comm_create_group",
    CartCreate "MPI_Cart_create",
    CartSub "MPI_Cart_sub",
    IntercommCreate "MPI_Intercomm_create",
    IntercommMerge "MPI_Intercomm_merge",
    Finalize "MPI_Finalize",
    NeighborAllgather "MPI_Neighbor_allgather" NeighborAllgatherInit,
    NeighborAllgatherv "MPI_Neighbor_allgatherv" NeighborAllgathervInit,
    NeighborAlltoall "MPI_Neighbor_alltoall" NeighborAlltoallInit,
    NeighborAlltoallv "MPI_Neighbor_alltoallv" NeighborAlltoallvInit,
    NeighborAlltoallw "MPI_Neighbor_alltoallw" NeighborAlltoallwInit,
    GraphCreate "MPI_Graph_create",
    DistGraphCreate "MPI_Dist_graph_create",
    DistGraphCreateAdjacent "MPI_Dist_graph_create_adjacent",
    CommDisconnect "MPI_Comm_disconnect",
    WinCreate "MPI_Win_create",
    WinFence "MPI_Win_fence",
    WinFree "MPI_Win_free",
}

/// A collective's tag has the low bits of its kind, above them its number on the communicator, and then the rest of its kind.
/// The launcher also reads the tags of programs that were built with 0.1.0, which had only the kinds up to `Finalize`.
const LOW_BITS: u32 = 5;
const NUMBER_BITS: u32 = 24;
const _: () = assert!(Collective::ALL.len() <= 1 << (31 - NUMBER_BITS));

impl Collective {
    /// Whether the call names a root.
    pub(crate) fn has_root(self) -> bool {
        use Collective::*;
        [Bcast, Gather, Gatherv, Scatter, Scatterv, Reduce]
            .iter()
            .any(|call| [*call, call.persistent()].contains(&self))
    }

    /// The tag of this call's messages, when it has `number` on its communicator.
    #[inline]
    pub fn tag(self, number: u32) -> i32 {
        let (high, low) = (self as u32 >> LOW_BITS, self as u32 % (1 << LOW_BITS));
        (((high << NUMBER_BITS) | (number % (1 << NUMBER_BITS))) << LOW_BITS | low) as i32
    }

    /// The kind and the number, which wraps, of the call whose messages have `tag`.
    pub fn from_tag(tag: i32) -> Option<(Self, u32)> {
        let (rest, low) = (tag as u32 >> LOW_BITS, tag as u32 % (1 << LOW_BITS));
        let kind = (rest >> NUMBER_BITS) << LOW_BITS | low;
        Some((*Self::ALL.get(kind as usize)?, rest % (1 << NUMBER_BITS)))
    }
}
