//! How a group's leader assigns the partitions.

use std::collections::BTreeMap;

use highwater_history::Partition;

/// Assigns even shares. Each member keeps what it owns, up to its share. A partition that has to move is assigned to
/// nobody, so that its owner revokes it first. Under the eager protocol, nobody owns any.
pub fn assign(owned: &[Vec<Partition>], partitions: &[Partition]) -> Vec<Vec<Partition>> {
    let mut owners = BTreeMap::new();
    for (member, partitions) in owned.iter().enumerate() {
        owners.extend(partitions.iter().map(|partition| (*partition, member)));
    }
    let mut most_owned_first: Vec<usize> = (0..owned.len()).collect();
    most_owned_first.sort_by_key(|member| std::cmp::Reverse(owned[*member].len()));
    let mut free = partitions.iter().copied().filter(|partition| !owners.contains_key(partition));
    let mut shares = vec![Vec::new(); owned.len()];
    for (rank, member) in most_owned_first.into_iter().enumerate() {
        let share = (partitions.len() + owned.len() - 1 - rank) / owned.len();
        let kept = owned[member]
            .iter()
            .copied()
            .filter(|partition| owners[partition] == member && partitions.contains(partition));
        shares[member] = kept.chain(&mut free).take(share).collect();
    }
    shares
}

#[cfg(test)]
mod tests {
    use super::assign;

    #[test]
    fn a_partition_moves_only_once_its_owner_has_let_go() {
        assert_eq!(assign(&[vec![], vec![]], &[0, 1, 2]), [vec![0, 1], vec![2]]);
        assert_eq!(assign(&[vec![], vec![0, 1, 2]], &[0, 1, 2]), [vec![], vec![0, 1]]);
        assert_eq!(assign(&[vec![], vec![0, 1]], &[0, 1, 2]), [vec![2], vec![0, 1]]);
    }
}
