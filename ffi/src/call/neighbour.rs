//! Neighbour collectives.

use mpi_lite::raw::collective::Neighbours;

use super::blocks::{even, mixed, uneven};
use super::forms::collectives;
use crate::prelude::*;

collectives!(
    fn Neighbor_allgather / Ineighbor_allgather / Neighbor_allgather_init<C>(
        own: Memory, own_count: C, own_type: Datatype, all: Memory, count: C, datatype: Datatype, @comm
    ) {
        let [sources, destinations] = comm.degrees()?;
        let own = even(own, own_count, own_type, destinations.min(1))?.block(0);
        Neighbours::Allgather { own, all: even(all, count, datatype, sources)? }
    }

    fn Neighbor_allgatherv / Ineighbor_allgatherv / Neighbor_allgatherv_init<C>(
        own: Memory, own_count: C, own_type: Datatype,
        all: Memory, counts: Array<C>, displs: Array<C>, datatype: Datatype, @comm
    ) {
        let [sources, destinations] = comm.degrees()?;
        let own = even(own, own_count, own_type, destinations.min(1))?.block(0);
        Neighbours::Allgather { own, all: uneven(all, counts, displs, datatype, sources)? }
    }

    fn Neighbor_alltoall / Ineighbor_alltoall / Neighbor_alltoall_init<C>(
        data: Memory, data_count: C, data_type: Datatype, into: Memory, count: C, datatype: Datatype, @comm
    ) {
        let [sources, destinations] = comm.degrees()?;
        let data = even(data, data_count, data_type, destinations)?;
        Neighbours::Alltoall { data, into: even(into, count, datatype, sources)? }
    }

    fn Neighbor_alltoallv / Ineighbor_alltoallv / Neighbor_alltoallv_init<C>(
        data: Memory, data_counts: Array<C>, data_displs: Array<C>, data_type: Datatype,
        into: Memory, counts: Array<C>, displs: Array<C>, datatype: Datatype, @comm
    ) {
        let [sources, destinations] = comm.degrees()?;
        let data = uneven(data, data_counts, data_displs, data_type, destinations)?;
        Neighbours::Alltoall { data, into: uneven(into, counts, displs, datatype, sources)? }
    }

    fn Neighbor_alltoallw / Ineighbor_alltoallw / Neighbor_alltoallw_init<C>(
        data: Memory, data_counts: Array<C>, data_displs: Array<Aint>, data_types: Array<Datatype>,
        into: Memory, counts: Array<C>, displs: Array<Aint>, datatypes: Array<Datatype>, @comm
    ) {
        let [sources, destinations] = comm.degrees()?;
        let data = mixed(data, data_counts, data_displs, data_types, destinations)?;
        Neighbours::Alltoallw { data, into: mixed(into, counts, displs, datatypes, sources)? }
    }
);
