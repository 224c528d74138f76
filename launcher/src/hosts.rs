//! Hostfiles and host lists, in Open MPI's and Hydra's dialects.

use std::fs::File;
use std::io::Read;
use std::net::Ipv6Addr;
use std::path::Path;

use crate::{Error, Result};

/// The most ranks in a job, and so the most hosts and slots.
pub(crate) const MAX_RANKS: u32 = 1 << 20;
/// The most bytes in a hostfile: a line for each of the most ranks.
const MAX_FILE: u64 = 64 << 20;
/// The limit of DNS.
const MAX_NAME: usize = 255;

/// A host, and how many ranks it is meant to take. Entries with one name add up.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Host {
    /// Its name or address, as the user wrote it.
    pub name: String,
    /// The user to log in as.
    pub user: Option<String>,
    /// Its share of ranks.
    pub slots: u32,
    /// Whether it was listed with no count, which stands for one slot.
    pub is_bare: bool,
    /// The most ranks that it may get, even when the slots are oversubscribed.
    pub max_slots: Option<u32>,
    /// How many CPUs a scheduler granted there.
    pub granted: u32,
    /// The CPUs that a scheduler chose for each slot, in the kernel's numbers.
    pub slot_cpus: Vec<Vec<u32>>,
}

/// Reads a hostfile. An error gives the file and the line.
pub fn read_hostfile(path: &Path) -> Result<Vec<Host>> {
    let hosts = read(path, parse_hostfile)?;
    if hosts.is_empty() {
        Err(Error::Invalid(format!("{} names no host", path.display())))
    } else {
        Ok(hosts)
    }
}

pub(crate) fn read(path: &Path, parse: fn(&[u8]) -> Result<Vec<Host>>) -> Result<Vec<Host>> {
    let (mut bytes, name) = (Vec::new(), path.display());
    File::open(path)
        .and_then(|file| file.take(MAX_FILE + 1).read_to_end(&mut bytes))
        .map_err(|source| Error::Read { path: path.to_owned(), source })?;
    if bytes.len() as u64 > MAX_FILE {
        return Err(Error::Invalid(format!("{name} is larger than {} MiB", MAX_FILE >> 20)));
    }
    parse(&bytes).map_err(|error| match error {
        Error::At { place: line, source } => source.at(format!("{name}:{line}")),
        other => other.at(name),
    })
}

/// Parses a hostfile of up to 64 MiB. An error begins with the number of its line.
pub fn parse_hostfile(bytes: &[u8]) -> Result<Vec<Host>> {
    parse_lines(bytes, parse_line)
}

/// Applies `parse` to each line that is more than a comment.
pub(crate) fn parse_lines(bytes: &[u8], parse: fn(&str) -> Result<Host>) -> Result<Vec<Host>> {
    // This follows a byte order mark, if there is one.
    let text = encoding_rs::UTF_8.decode(bytes).0.replace("\r\n", "\n");
    let lines = text.split(['\n', '\r']).map(|line| line.split('#').next().unwrap_or_default().trim());
    let mut hosts = Vec::new();
    for (number, line) in (1_u64..).zip(lines).filter(|(_, line)| !line.is_empty()) {
        if hosts.len() == MAX_RANKS as usize {
            return Err(too_many_hosts().at(number));
        }
        hosts.push(parse(line).map_err(|error| error.at(number))?);
    }
    Ok(hosts)
}

/// Parses the value of `--host`, such as `node1:2,me@node2`.
pub fn parse_hosts(list: &str) -> Result<Vec<Host>> {
    let entries =
        list.split(|letter: char| letter == ',' || letter.is_whitespace()).filter(|entry| !entry.is_empty());
    let hosts = entries.map(parse_line).collect::<Result<Vec<_>>>()?;
    if hosts.is_empty() { Err(Error::Invalid("the list names no host".to_owned())) } else { Ok(hosts) }
}

fn parse_line(line: &str) -> Result<Host> {
    // People write `slots = 4` and `node1: 4` too.
    let mut line = line.split_whitespace().collect::<Vec<_>>().join(" ");
    line = line.replace(" =", "=").replace("= ", "=");
    if !line.contains("::") {
        line = line.replace(" :", ":").replace(": ", ":");
    }
    let mut words = line.split(' ');
    let (user, name, mut slots) = parse_entry(words.next().unwrap_or_default())?;
    let mut host =
        Host { name: checked_name(name)?, user: user.map(checked_name).transpose()?, ..Host::default() };
    for word in words {
        match word.split_once('=').map(|(key, value)| (key.to_ascii_lowercase(), value)) {
            Some((key, value)) if matches!(&*key, "slots" | "cpu" | "count") && slots.is_none() => {
                slots = Some(count(value)?)
            }
            Some((key, value)) if matches!(&*key, "max_slots" | "max-slots") => {
                host.max_slots = Some(count(value)?)
            }
            Some((key, value)) if matches!(&*key, "user" | "username") => {
                host.user = Some(checked_name(value)?)
            }
            // Hydra's choice of interface. Ranks find the best one themselves.
            Some((key, _)) if key == "ifhn" => {}
            _ => {
                return Err(Error::Invalid(format!(
                    "unexpected `{word:.80}`: write one host a line, as `node1 slots=4` or `node1:4`"
                )));
            }
        }
    }
    host.is_bare = slots.or(host.max_slots).is_none();
    host.slots = slots.or(host.max_slots).unwrap_or(1);
    match host.max_slots {
        Some(most) if most < host.slots => {
            Err(Error::Invalid(format!("max_slots={most} is less than its {} slots", host.slots)))
        }
        _ => Ok(host),
    }
}

/// Splits `user@host:slots`. An IPv6 address needs brackets only before a count.
fn parse_entry(entry: &str) -> Result<(Option<&str>, &str, Option<u32>)> {
    let (user, rest) = entry.rsplit_once('@').map_or((None, entry), |(user, rest)| (Some(user), rest));
    let bare = |name: &'_ str| is_ipv6(name.trim_start_matches('[').trim_end_matches(']'));
    let (name, slots) = match rest.rsplit_once(':') {
        Some((name, slots)) if !bare(rest) || name.ends_with(']') => (name, Some(count(slots)?)),
        _ => (rest, None),
    };
    Ok((user, if bare(name) { name.trim_matches(['[', ']']) } else { name }, slots))
}

fn is_ipv6(name: &str) -> bool {
    name.split('%').next().is_some_and(|address| address.parse::<Ipv6Addr>().is_ok())
}

/// A name that no command could take for an option, and no shell for syntax.
pub(crate) fn checked_name(name: &str) -> Result<String> {
    let punctuation = if is_ipv6(name) { "-_.:%" } else { "-_." };
    let plain = name.chars().all(|letter| letter.is_ascii_alphanumeric() || punctuation.contains(letter));
    if plain && (1..=MAX_NAME).contains(&name.len()) && !name.starts_with('-') {
        return Ok(name.to_owned());
    }
    let shown: String = name.chars().take(80).collect();
    Err(Error::Invalid(format!(
        "{shown:?} is not a name: use letters, digits, dots, hyphens and underscores"
    )))
}

pub(crate) fn too_many_hosts() -> Error {
    Error::Invalid(format!("more than {MAX_RANKS} hosts"))
}

pub(crate) fn count(text: &str) -> Result<u32> {
    let count = text.parse().ok().filter(|&count| count <= MAX_RANKS);
    count.ok_or_else(|| Error::Invalid(format!("`{text:.80}` is not a count from 0 to {MAX_RANKS}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn summary(file: &[u8]) -> Vec<String> {
        let user = |host: &Host| host.user.as_ref().map(|user| format!("{user}@")).unwrap_or_default();
        parse_hostfile(file)
            .unwrap()
            .iter()
            .map(|host| format!("{}{} {}", user(host), host.name, host.slots))
            .collect()
    }

    #[test]
    fn both_dialects_read_alike_however_they_were_saved() {
        let utf16 = "\u{feff}a.x.org:2\r\nme@a.y.org\r\n"
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect::<Vec<_>>();
        for file in [
            &b"a.x.org slots=2\nme@a.y.org slots=1 max_slots=4\n"[..],
            b"a.x.org:2 ifhn=a-ib\na.y.org user=me",
            b"\xef\xbb\xbf# caf\xe9\r\n\r\n  a.x.org\tslots = 2 # big\r\nme@a.y.org : 1\r\n",
            b"a.x.org\xc2\xa0SLOTS=2\rme@a.y.org\r",
            &utf16,
        ] {
            assert_eq!(summary(file), ["a.x.org 2", "me@a.y.org 1"]);
        }
    }

    #[test]
    fn addresses_are_not_cut_at_a_colon() {
        let hosts = summary(b"fd00::2\n[fd00::2]:3\nfd00:: slots=4\n[::1]\n10.0.0.1:5");
        assert_eq!(hosts, ["fd00::2 1", "fd00::2 3", "fd00:: 4", "::1 1", "10.0.0.1 5"]);
    }

    #[test]
    fn a_broken_line_is_named() {
        for line in [
            "b slots=two",
            "b:-1",
            "b 4",
            "b c",
            "b:2 slots=3",
            "-oProxyCommand=x",
            "$(b)",
            "b:1:2",
            "@b",
            "b slots=3 max_slots=2",
        ] {
            assert!(
                parse_hostfile(format!("a\r\n\r\n{line}").as_bytes())
                    .unwrap_err()
                    .to_string()
                    .starts_with("3: "),
                "{line}"
            );
        }
    }
}
