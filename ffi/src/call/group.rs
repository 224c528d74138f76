//! The calls on groups.

use crate::argument::plain_rank;
use crate::entry::calls;
use crate::prelude::*;
use crate::process;

/// The value of a `compare` call.
pub fn likeness_code(likeness: raw::Likeness) -> c_int {
    match likeness {
        raw::Likeness::Identical => abi::IDENT,
        raw::Likeness::Congruent => abi::CONGRUENT,
        raw::Likeness::Similar => abi::SIMILAR,
        raw::Likeness::Unequal => abi::UNEQUAL,
    }
}

/// The length of a list of ranks or ranges.
fn list_length(len: c_int) -> Result<usize> {
    usize::try_from(len).map_err(|_| failure!(ERR_ARG, "the length of the list, {len}, is negative"))
}

fn rank_list(len: c_int, ranks: Array<c_int>) -> Result<Vec<usize>> {
    ranks.slice(list_length(len)?)?.iter().copied().map(plain_rank).collect()
}

calls!(
    fn Group_size(group: Group, size: Out<c_int>) {
        size.set(group.peek()?.size() as c_int)
    }

    fn Group_rank(group: Group, rank: Out<c_int>) {
        rank.set_or_undefined(group.peek()?.rank_of(process::runtime().job().me))
    }

    fn Group_translate_ranks(
        from: Group,
        len: c_int,
        ranks: Array<c_int>,
        to: Group,
        found: ArrayOut<c_int>,
    ) {
        let (from, to, len) = (from.peek()?, to.peek()?, list_length(len)?);
        let translate = |&rank| match rank {
            abi::PROC_NULL => Ok(rank),
            _ => Ok(from.translate(plain_rank(rank)?, to)?.map_or(abi::UNDEFINED, |rank| rank as c_int)),
        };
        // Collected first, since programs pass one array for both.
        let translated: Vec<_> = ranks.slice(len)?.iter().map(translate).collect::<Result<_>>()?;
        found.slice(len).map(|found| found.copy_from_slice(&translated))
    }

    fn Group_compare(first: Group, second: Group, result: Out<c_int>) {
        result.set(likeness_code(first.peek()?.compare(second.peek()?)))
    }

    fn Group_union(first: Group, second: Group, new: Out<Group>) {
        new.checked()?.set(Group::new(first.peek()?.union(second.peek()?)))
    }

    fn Group_intersection(first: Group, second: Group, new: Out<Group>) {
        new.checked()?.set(Group::new(first.peek()?.intersection(second.peek()?)))
    }

    fn Group_difference(first: Group, second: Group, new: Out<Group>) {
        new.checked()?.set(Group::new(first.peek()?.difference(second.peek()?)))
    }

    fn Group_incl(group: Group, len: c_int, ranks: Array<c_int>, new: Out<Group>) {
        new.checked()?.set(Group::new(group.peek()?.include(rank_list(len, ranks)?)?))
    }

    fn Group_excl(group: Group, len: c_int, ranks: Array<c_int>, new: Out<Group>) {
        new.checked()?.set(Group::new(group.peek()?.exclude(rank_list(len, ranks)?)?))
    }

    fn Group_range_incl(group: Group, len: c_int, ranges: Array<[c_int; 3]>, new: Out<Group>) {
        new.checked()?.set(Group::new(group.peek()?.include_ranges(ranges.slice(list_length(len)?)?)?))
    }

    fn Group_range_excl(group: Group, len: c_int, ranges: Array<[c_int; 3]>, new: Out<Group>) {
        new.checked()?.set(Group::new(group.peek()?.exclude_ranges(ranges.slice(list_length(len)?)?)?))
    }

    /// A constructor may have returned the empty group, so that one may be freed too.
    fn Group_free(group: Out<Group>) {
        if group.get()? != abi::GROUP_EMPTY {
            group.get()?.unregister()?;
        }
        group.set(abi::GROUP_NULL)
    }
);
