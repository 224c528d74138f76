//! `MPI_LITE_INTERFACES`: which interfaces and RDMA devices may be used.

use std::ffi::CString;
use std::net::IpAddr;
use std::str::FromStr;

use ipnet::IpNet;

use crate::list::items;

/// A list of names, globs, addresses and CIDR ranges. The default allows everything.
///
/// A leading `^` turns the whole list into exclusions; further on, it excludes one item (`ib*,^ib1`).
#[derive(Clone, Debug, Default)]
pub struct InterfaceFilter {
    included: Vec<Pattern>,
    excluded: Vec<Pattern>,
}

#[derive(Clone, Debug)]
enum Pattern {
    Name(CString),
    Range(IpNet),
}

impl InterfaceFilter {
    /// Whether the interface or device `name` may be used with `address`. No range matches `None`.
    pub fn allows(&self, name: &str, address: Option<IpAddr>) -> bool {
        (self.included.is_empty() || self.names(name, address)) && !self.excludes(name, address)
    }

    /// Whether the user listed it as one to use.
    pub fn names(&self, name: &str, address: Option<IpAddr>) -> bool {
        self.included.iter().any(|pattern| pattern.matches(name, address))
    }

    /// Whether the user listed it as one to avoid.
    pub fn excludes(&self, name: &str, address: Option<IpAddr>) -> bool {
        self.excluded.iter().any(|pattern| pattern.matches(name, address))
    }
}

impl FromStr for InterfaceFilter {
    type Err = String;

    fn from_str(list: &str) -> Result<Self, String> {
        let mut filter = Self::default();
        for item in items(list) {
            let exclude = list.starts_with('^') || item.starts_with('^');
            let side = if exclude { &mut filter.excluded } else { &mut filter.included };
            let item = item.trim_start_matches('^');
            if !item.is_empty() {
                side.push(Pattern::parse(item)?);
            }
        }
        if filter.included.is_empty() && filter.excluded.is_empty() {
            return Err("expected names, globs or ranges, such as ib0,eth*,10.1.0.0/16".to_owned());
        }
        Ok(filter)
    }
}

impl Pattern {
    fn parse(item: &str) -> Result<Self, String> {
        if let Ok(address) = item.parse::<IpAddr>() {
            Ok(Self::Range(address.into()))
        } else if item.contains('/') {
            item.parse().map(Self::Range).map_err(|_| format!("{item} is not a range such as 10.1.0.0/16"))
        } else {
            CString::new(item).map(Self::Name).map_err(|error| error.to_string())
        }
    }

    fn matches(&self, name: &str, address: Option<IpAddr>) -> bool {
        match self {
            Self::Range(range) => address.is_some_and(|address| range.contains(&address.to_canonical())),
            Self::Name(glob) => CString::new(name).is_ok_and(|name| {
                // SAFETY: both strings end in NUL and outlive the call.
                unsafe { libc::fnmatch(glob.as_ptr(), name.as_ptr(), 0) == 0 }
            }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_include_and_exclude() {
        for (list, name, address, allowed) in [
            ("eth0", "eth0", "", true),
            ("eth0", "eth01", "", false),
            ("ib0, mlx5_*", "mlx5_1", "", true),
            ("10.1.0.0/16", "eth0", "10.1.2.3", true),
            ("10.1.0.0/16", "eth0", "10.2.2.3", false),
            ("10.1.0.0/16", "mlx5_0", "", false),
            ("fd00::/8", "eth0", "fd00::1", true),
            ("^docker0,virbr*", "virbr1", "", false),
            ("^docker0,172.17.0.1", "eth0", "10.1.2.3", true),
            ("ib*,^ib1", "ib0", "", true),
            ("ib*,^ib1", "ib1", "", false),
        ] {
            let filter: InterfaceFilter = list.parse().unwrap();
            assert_eq!(filter.allows(name, address.parse().ok()), allowed, "{list} {name} {address}");
        }
    }
}
