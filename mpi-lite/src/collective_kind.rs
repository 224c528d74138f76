//! The kinds of collective call, and how their messages are tagged.

macro_rules! collectives {
    ($($kind:ident $name:literal,)*) => {
        /// Which collective call a message belongs to. Messages of different calls never match,
        /// so ranks that disagree get a deadlock report, not each other's data.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Collective {
            $(#[doc = concat!("`", $name, "`.")] $kind,)*
        }

        impl Collective {
            const ALL: &[Self] = &[$(Self::$kind,)*];

            /// The name of its blocking form.
            #[inline]
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$kind => $name,)*
                }
            }
        }
    };
}

collectives! {
    Barrier "MPI_Barrier",
    Bcast "MPI_Bcast",
    Gather "MPI_Gather",
    Gatherv "MPI_Gatherv",
    Scatter "MPI_Scatter",
    Scatterv "MPI_Scatterv",
    Allgather "MPI_Allgather",
    Allgatherv "MPI_Allgatherv",
    Alltoall "MPI_Alltoall",
    Alltoallv "MPI_Alltoallv",
    Alltoallw "MPI_Alltoallw",
    Reduce "MPI_Reduce",
    Allreduce "MPI_Allreduce",
    ReduceScatter "MPI_Reduce_scatter",
    ReduceScatterBlock "MPI_Reduce_scatter_block",
    Scan "MPI_Scan",
    Exscan "MPI_Exscan",
    CommDup "MPI_Comm_dup",
    CommSplit "MPI_Comm_split",
    CommCreate "MPI_Comm_create",
    CommCreateGroup "MPI_Comm_create_group",
    CartCreate "MPI_Cart_create",
    CartSub "MPI_Cart_sub",
    IntercommCreate "MPI_Intercomm_create",
    IntercommMerge "MPI_Intercomm_merge",
    Finalize "MPI_Finalize",
}

/// A collective's tag is its kind in these low bits, and above them its number on the communicator.
const KIND_BITS: u32 = 5;

impl Collective {
    /// The tag of this call's messages, when it has `number` on its communicator.
    #[inline]
    pub fn tag(self, number: u32) -> i32 {
        (number << KIND_BITS | self as u32) as i32 & i32::MAX
    }

    /// The kind and the number, which wraps, of the call whose messages have `tag`.
    pub fn from_tag(tag: i32) -> Option<(Self, u32)> {
        Some((*Self::ALL.get(tag as usize % (1 << KIND_BITS))?, tag as u32 >> KIND_BITS))
    }
}
