//! Making and comparing communicators.

use super::group::likeness_code;
use crate::entry::calls;
use crate::prelude::*;
use crate::unwind::undo_on_failure;

/// The hint that says what to split by, and the one resource that mpi-lite knows.
const RESOURCE_KEY: &str = "mpi_hw_resource_type";
const SHARED_MEMORY: &str = "mpi_shared_memory";

impl Comm {
    /// Runs a constructor, which gives nothing to a rank that it leaves out.
    pub fn construct(
        self,
        new: Out<Comm>,
        constructor: impl FnOnce(&raw::Communicator) -> mpi_lite::Result<Option<raw::Communicator>>,
    ) -> Result {
        let parent = self.get()?;
        new.set(abi::COMM_NULL)?;
        constructor(&parent.raw)?.map_or(Ok(()), |made| new.set(self.child(made)?))
    }

    fn dup(self, hints: Info, new: Out<Comm>) -> Result {
        let (parent, hints) = (self.get()?, hints.hints()?);
        new.set(abi::COMM_NULL)?;
        let copy = self.child(parent.raw.duplicate()?)?;
        copy.peek()?.assertions.update(&hints);
        self.copy_attributes(copy)?;
        new.set(copy)
    }

    /// The attributes are copied now, as the standard asks.
    fn start_dup(self, hints: Info, new: Out<Comm>, request: Out<Request>) -> Result {
        let (parent, hints, request) = (self.get()?.share(), hints.hints()?, request.checked()?);
        new.set(abi::COMM_NULL)?;
        let copy = self.child(parent.raw.unfinished_duplicate())?;
        copy.peek()?.assertions.update(&hints);
        let id = parent.raw.start_duplicate(copy.get()?.share());
        // If a callback fails here, the other ranks still need this one's part.
        undo_on_failure(|| self.copy_attributes(copy), || parent.raw.runtime().release(id))?;
        new.set(copy)?;
        request.set(Request::started(id, self))
    }
}

calls!(
    fn Comm_dup(comm: Comm, new: Out<Comm>) {
        comm.dup(abi::INFO_NULL, new)
    }

    fn Comm_dup_with_info(comm: Comm, hints: Info, new: Out<Comm>) {
        comm.dup(hints, new)
    }

    fn Comm_idup(comm: Comm, new: Out<Comm>, request: Out<Request>) {
        comm.start_dup(abi::INFO_NULL, new, request)
    }

    fn Comm_idup_with_info(comm: Comm, hints: Info, new: Out<Comm>, request: Out<Request>) {
        comm.start_dup(hints, new, request)
    }

    fn Comm_create(comm: Comm, group: Group, new: Out<Comm>) {
        let group = group.get()?;
        comm.construct(new, |comm| comm.create(&group))
    }

    fn Comm_create_group(comm: Comm, group: Group, tag: c_int, new: Out<Comm>) {
        let group = group.get()?;
        comm.construct(new, |comm| comm.create_group(&group, tag))
    }

    fn Comm_split(comm: Comm, colour: c_int, key: c_int, new: Out<Comm>) {
        ensure!(colour >= 0 || colour == abi::UNDEFINED, ERR_ARG, "colour {colour} is negative");
        comm.construct(new, |comm| comm.split(colour.try_into().ok(), key))
    }

    fn Comm_split_type(comm: Comm, kind: c_int, key: c_int, hints: Info, new: Out<Comm>) {
        let given = hints.hints()?;
        let names_memory = given.get(RESOURCE_KEY) == Some(SHARED_MEMORY);
        let take_part = match kind {
            abi::COMM_TYPE_SHARED | abi::COMM_TYPE_HW_UNGUIDED => true,
            abi::COMM_TYPE_HW_GUIDED | abi::COMM_TYPE_RESOURCE_GUIDED => names_memory,
            abi::UNDEFINED => false,
            _ => return Err(failure!(ERR_ARG, "{kind} is not a type of split")),
        };
        // An unguided split must make something smaller, and says what it split by.
        let unguided = kind == abi::COMM_TYPE_HW_UNGUIDED;
        comm.construct(new, |comm| {
            Ok(comm.split_by_host(take_part, key)?.filter(|part| !unguided || part.size() < comm.size()))
        })?;
        if new.get()? == abi::COMM_NULL {
            return Ok(());
        }
        if unguided && hints != abi::INFO_NULL {
            hints.with(|hints| hints.set(RESOURCE_KEY, SHARED_MEMORY))?;
        }
        new.get()?.peek().map(|new| new.assertions.update(&given))
    }

    fn Intercomm_create(
        local: Comm,
        leader: c_int,
        bridge: Comm,
        remote_leader: c_int,
        tag: c_int,
        new: Out<Comm>,
    ) {
        let bridge = bridge.get().ok();
        let bridge = bridge.as_ref().map(|bridge| &bridge.raw);
        local.construct(new, |local| local.connect(leader, bridge, remote_leader, tag).map(Some))
    }

    fn Intercomm_merge(comm: Comm, high: c_int, new: Out<Comm>) {
        comm.construct(new, |comm| comm.merge(high != 0).map(Some))
    }

    fn Comm_compare(first: Comm, second: Comm, result: Out<c_int>) {
        result.set(likeness_code(first.peek()?.raw.compare(&second.peek()?.raw)))
    }

    fn Comm_group(comm: Comm, group: Out<Group>) {
        group.checked()?.set(Group::new(comm.peek()?.raw.group().clone()))
    }

    fn Comm_test_inter(comm: Comm, is_inter: Out<c_int>) {
        is_inter.set(comm.peek()?.raw.remote_group().is_some().into())
    }

    fn Comm_remote_group(comm: Comm, group: Out<Group>) {
        group.checked()?.set(Group::new(comm.peek()?.raw.remote()?.clone()))
    }

    fn Comm_remote_size(comm: Comm, size: Out<c_int>) {
        size.set(comm.peek()?.raw.remote()?.size() as c_int)
    }
);
