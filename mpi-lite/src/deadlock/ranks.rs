//! Sets of ranks, grouped and written so that a report stays short.

/// Ascending ranks as `0-3,7` or `0,2,...,62`. A list that stays long is cut short.
pub fn ranges(ranks: &[usize]) -> String {
    const MOST_RUNS: usize = 5;
    let runs: Vec<_> = ranks.chunk_by(|left, right| left + 1 == *right).collect();
    let listed =
        mpi_lite_bootstrap::ranges(runs.iter().take(MOST_RUNS).copied().flatten().map(|&rank| rank as u32));
    match ranks {
        _ if runs.len() <= MOST_RUNS => listed,
        [first, second, .., last] if ranks.windows(2).all(|pair| pair[1] - pair[0] == second - first) => {
            format!("{first},{second},...,{last}")
        }
        _ => format!("{listed},... ({} in all)", ranks.len()),
    }
}

/// The ranks that share each key, in order of their lowest.
pub fn group<K: Eq + std::hash::Hash>(keys: impl Iterator<Item = (usize, K)>) -> Vec<(K, Vec<usize>)> {
    let mut groups = foldhash::HashMap::<K, Vec<usize>>::default();
    keys.for_each(|(rank, key)| groups.entry(key).or_default().push(rank));
    let mut groups: Vec<_> = groups.into_iter().collect();
    groups.iter_mut().for_each(|(_, ranks)| ranks.sort_unstable());
    groups.sort_unstable_by_key(|(_, ranks)| ranks[0]);
    groups
}
