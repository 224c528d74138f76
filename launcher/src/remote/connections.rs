//! Whether the kernel at the other end of a silent connection still acknowledges what is sent to it.
//!
//! A stopped process sends no heartbeat, and neither does a dead host. The TCP connection beneath
//! `ssh` or `srun` tells them apart, and `/proc/net/tcp` shows it to any user.

use std::collections::HashSet;
use std::net::IpAddr;
use std::{env, fs};

/// An established TCP connection of this host.
#[derive(Debug, PartialEq)]
struct Connection {
    peer: IpAddr,
    inode: u64,
    /// No retransmission or probe waits for its answer.
    acknowledged: bool,
}

/// For a parent: whether the process that started an agent has connections, and all are answered.
pub fn starter_is_answered(pid: u32) -> bool {
    let inode = |entry: fs::DirEntry| {
        let target = fs::read_link(entry.path()).ok()?;
        target.to_str()?.strip_prefix("socket:[")?.strip_suffix(']')?.parse().ok()
    };
    let descriptors = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
    let inodes: HashSet<u64> = descriptors.filter_map(inode).collect();
    all_answered(|connection| inodes.contains(&connection.inode))
}

/// For an agent: whether this host has connections to its parent's, and all are answered.
/// They are found by address, since the descriptors of `sshd` and `slurmstepd` are closed to users.
pub fn parent_is_answered() -> bool {
    let address = |name| env::var(name).ok()?.split(' ').next()?.parse::<IpAddr>().ok();
    let addresses = ["SSH_CONNECTION", "SLURM_LAUNCH_NODE_IPADDR"].map(address);
    all_answered(|connection| addresses.contains(&Some(connection.peer)))
}

fn all_answered(chosen: impl Fn(&Connection) -> bool) -> bool {
    let tables = ["/proc/net/tcp", "/proc/net/tcp6"].map(|path| fs::read_to_string(path).unwrap_or_default());
    let mut connections =
        tables.iter().flat_map(|table| table.lines()).filter_map(parse).filter(chosen).peekable();
    connections.peek().is_some() && connections.all(|connection| connection.acknowledged)
}

fn parse(row: &str) -> Option<Connection> {
    const ESTABLISHED: &str = "01";
    let fields: Vec<_> = row.split_whitespace().collect();
    let [_, _, peer, ESTABLISHED, _, _, retransmissions, _, probes, inode, ..] = fields[..] else {
        return None;
    };
    // The address is printed as 32-bit words in this host's byte order.
    let digits = peer.split_once(':')?.0;
    let number = u128::from_str_radix(digits, 16).ok()?;
    let words = [96, 64, 32, 0].map(|shift| ((number >> shift) as u32).to_ne_bytes());
    let peer = match digits.len() {
        8 => IpAddr::from(words[3]),
        _ => IpAddr::from(<[u8; 16]>::try_from(words.as_flattened()).ok()?).to_canonical(),
    };
    Some(Connection {
        peer,
        inode: inode.parse().ok()?,
        acknowledged: retransmissions == "00000000" && probes == "0",
    })
}

#[cfg(all(test, target_endian = "little"))]
mod tests {
    use super::*;

    #[test]
    fn rows_of_both_tables_are_read() {
        let row = |peer: &str, state: &str, retransmissions: &str, probes: &str| {
            parse(&format!(
                "3: 0:0016 {peer}:9C40 {state} 0:0 01:00000014 {retransmissions} 1000 {probes} 77 2"
            ))
        };
        let connection = |peer: &str, acknowledged| {
            Some(Connection { peer: peer.parse().unwrap(), inode: 77, acknowledged })
        };
        assert_eq!(row("0100007F", "01", "00000000", "0"), connection("127.0.0.1", true));
        assert_eq!(
            row("0000000000000000FFFF00000100007F", "01", "0000000A", "0"),
            connection("127.0.0.1", false)
        );
        assert_eq!(row("00000000000000000000000001000000", "01", "00000000", "2"), connection("::1", false));
        assert_eq!(row("0100007F", "06", "00000000", "0"), None);
    }
}
