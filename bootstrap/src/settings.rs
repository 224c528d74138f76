//! The `MPI_LITE_*` variables, parsed once.

use std::ffi::OsString;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;
use std::{env, fmt};

use log::LevelFilter;

use crate::list::items;
use crate::stdio::say;
use crate::{Error, InterfaceFilter, Result};

const PREFIX: &str = "MPI_LITE_";
/// The settings, then what `mpi-lite run` tells wrapper scripts.
const KNOWN: [&str; 9] =
    ["TRANSPORT", "INTERFACES", "PORTS", "TIMEOUT", "LOG", "PROFILE", "RANK", "SIZE", "LOCAL_RANK"];
/// The most bytes in a setting's value.
const MAX_LENGTH: usize = 4096;
/// About three years: beyond any job, and safe to add to a clock.
const MAX_TIMEOUT_SECONDS: f64 = 1e8;
/// The wait for a first answer. A host that says nothing for this long is most likely behind a firewall.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
/// The wait for a host that has answered before. It outlasts the restart of a switch.
const DEFAULT_SILENCE_LIMIT: Duration = Duration::from_secs(300);
/// A healthy start-up of thousands of ranks takes a few seconds.
const PATIENCE: Duration = Duration::from_secs(10);

/// A built-in transport. The order is the order of preference.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TransportKind {
    /// Shared memory.
    Shm,
    /// InfiniBand or RoCE, through reliable connections.
    Verbs,
    /// libfabric.
    Ofi,
    /// TCP.
    Tcp,
}

impl TransportKind {
    /// Every kind, best first.
    pub const ALL: [Self; 4] = [Self::Shm, Self::Verbs, Self::Ofi, Self::Tcp];

    /// The name in `MPI_LITE_TRANSPORT`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Shm => "shm",
            Self::Verbs => "verbs",
            Self::Ofi => "ofi",
            Self::Tcp => "tcp",
        }
    }
}

impl fmt::Display for TransportKind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

/// What the user chose.
#[derive(Clone, Debug)]
pub struct Settings {
    /// `MPI_LITE_TRANSPORT`: the only transports to use. `None` picks the best per peer.
    pub transports: Option<Vec<TransportKind>>,
    /// `MPI_LITE_INTERFACES`: the interfaces and RDMA devices to use.
    pub interfaces: InterfaceFilter,
    /// `MPI_LITE_PORTS`: the range for every listener.
    pub ports: Option<RangeInclusive<u16>>,
    /// `MPI_LITE_TIMEOUT`: how long to wait for a peer's first answer. See also [`Self::silence_limit`].
    pub timeout: Duration,
    /// Whether `timeout` is the user's choice even if it equals the default.
    pub timeout_is_set: bool,
    /// `MPI_LITE_LOG`: what to log on standard error. `None` leaves logging to the program.
    pub log: Option<LevelFilter>,
    /// `MPI_LITE_PROFILE`: whether to print a profile at the end.
    pub profile: bool,
    /// Where to write that profile as a page too, if the variable names a file.
    pub profile_page: Option<PathBuf>,
    /// One line for each `MPI_LITE_*` name that means nothing. Rank 0 prints them when it joins.
    pub warnings: Vec<String>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            transports: None,
            interfaces: InterfaceFilter::default(),
            ports: None,
            timeout: DEFAULT_TIMEOUT,
            timeout_is_set: false,
            log: None,
            profile: false,
            profile_page: None,
            warnings: Vec::new(),
        }
    }
}

impl Settings {
    /// Reads the environment, and starts logging if `MPI_LITE_LOG` asks for it.
    pub fn from_env() -> Result<Self> {
        let settings = Self::parse(env::vars_os())?;
        // A program that has its own logger keeps it, and its level.
        if let Some(level) = settings.log
            && log::set_logger(&StderrLogger).is_ok()
        {
            log::set_max_level(level);
        }
        Ok(settings)
    }

    /// Reads names and values of up to 4 KiB. An empty value counts as unset.
    pub fn parse(variables: impl IntoIterator<Item = (OsString, OsString)>) -> Result<Self> {
        let mut settings = Self::default();
        for (name, value) in variables {
            let (name, value) = (name.to_string_lossy(), value.to_string_lossy());
            let Some(setting) = name.strip_prefix(PREFIX) else { continue };
            if name.len().max(value.len()) > MAX_LENGTH {
                return Err(Error::SettingTooLong { name: name.into(), limit: MAX_LENGTH });
            }
            let value = value.trim();
            if !value.is_empty() {
                let refusal = |reason| Error::Setting { name: name.to_string(), value: value.into(), reason };
                settings.set(setting, value).map_err(refusal)?;
            }
        }
        Ok(settings)
    }

    fn set(&mut self, setting: &str, value: &str) -> std::result::Result<(), String> {
        match setting {
            "TRANSPORT" => self.transports = Some(transports(value)?),
            "INTERFACES" => self.interfaces = value.parse()?,
            "PORTS" => {
                self.ports = Some(ports(value).ok_or("expected ports from 1 to 65535, such as 4100-4199")?)
            }
            "TIMEOUT" => {
                self.timeout = seconds(value).ok_or("expected a number of seconds above 0")?;
                self.timeout_is_set = true;
            }
            "LOG" => {
                self.log = Some(value.parse().or(Err("expected off, error, warn, info, debug or trace"))?)
            }
            "PROFILE" => match &*value.to_ascii_lowercase() {
                "0" | "off" | "no" | "false" => {}
                "1" | "on" | "yes" | "true" => self.profile = true,
                _ => {
                    // The program may change its working directory before the page is written.
                    let page = std::path::absolute(value).unwrap_or_else(|_| value.into());
                    (self.profile, self.profile_page) = (true, Some(page));
                }
            },
            _ if KNOWN.contains(&setting) => {}
            _ => {
                let nearest =
                    KNOWN.into_iter().min_by_key(|known| strsim::damerau_levenshtein(known, setting));
                let nearest = nearest.unwrap_or_default();
                self.warnings
                    .push(format!("{PREFIX}{setting} is not a setting; did you mean {PREFIX}{nearest}?"));
            }
        }
        Ok(())
    }

    /// How long a host that has already answered may be silent: the user's timeout, or else five minutes.
    pub fn silence_limit(&self) -> Duration {
        let chosen = self.timeout_is_set || self.timeout != DEFAULT_TIMEOUT;
        if chosen { self.timeout } else { DEFAULT_SILENCE_LIMIT }
    }

    /// How long a step of the start-up may take before it is reported.
    pub fn patience(&self) -> Duration {
        self.timeout.min(PATIENCE)
    }

    /// Whether `kind` may be used.
    pub fn allows(&self, kind: TransportKind) -> bool {
        self.transports.as_ref().is_none_or(|chosen| chosen.contains(&kind))
    }

    /// Whether the user asked for `kind` by name.
    pub fn names(&self, kind: TransportKind) -> bool {
        self.transports.as_ref().is_some_and(|chosen| chosen.contains(&kind))
    }
}

fn transports(list: &str) -> std::result::Result<Vec<TransportKind>, String> {
    let find =
        |item: &str| TransportKind::ALL.into_iter().find(|kind| kind.name().eq_ignore_ascii_case(item));
    let kinds: Option<Vec<_>> = items(list).map(find).collect();
    kinds.filter(|kinds| !kinds.is_empty()).ok_or("expected a list out of shm, tcp, verbs and ofi".to_owned())
}

fn ports(range: &str) -> Option<RangeInclusive<u16>> {
    let (first, last) = range.split_once(['-', ':']).unwrap_or((range, range));
    let (first, last) = (first.trim().parse().ok()?, last.trim().parse().ok()?);
    (0 < first && first <= last).then_some(first..=last)
}

fn seconds(text: &str) -> Option<Duration> {
    let seconds =
        text.strip_suffix('s').unwrap_or(text).parse().ok().filter(|&seconds: &f64| seconds > 0.0)?;
    Some(Duration::from_secs_f64(seconds.clamp(0.001, MAX_TIMEOUT_SECONDS)))
}

struct StderrLogger;

impl log::Log for StderrLogger {
    fn enabled(&self, metadata: &log::Metadata<'_>) -> bool {
        metadata.target().starts_with("mpi_lite")
    }

    fn log(&self, record: &log::Record<'_>) {
        if self.enabled(record.metadata()) {
            say(&format!("{}: {}", record.level().as_str().to_lowercase(), record.args()));
        }
    }

    fn flush(&self) {}
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(name: &str, value: &str) -> Result<Settings> {
        Settings::parse([(name.into(), value.into())])
    }

    #[test]
    fn values_are_read() {
        let transports = parse("MPI_LITE_TRANSPORT", "TCP, shm\r").unwrap().transports;
        assert_eq!(transports, Some(vec![TransportKind::Tcp, TransportKind::Shm]));
        assert_eq!(parse("MPI_LITE_TRANSPORT", "").unwrap().transports, None);
        assert_eq!(parse("MPI_LITE_PORTS", "4100-4199").unwrap().ports, Some(4100..=4199));
        assert_eq!(parse("MPI_LITE_PORTS", "80").unwrap().ports, Some(80..=80));
        assert_eq!(parse("MPI_LITE_TIMEOUT", "1.5").unwrap().timeout, Duration::from_millis(1500));
        assert_eq!(parse("MPI_LITE_LOG", "Info").unwrap().log, Some(LevelFilter::Info));
    }

    #[test]
    fn a_bad_value_names_its_variable() {
        for (name, values) in [
            ("MPI_LITE_TRANSPORT", &["ucx", ","][..]),
            ("MPI_LITE_PORTS", &["0-5", "9-8", "1-65536", "low"]),
            ("MPI_LITE_TIMEOUT", &["0", "-1", "nan", "soon"]),
            ("MPI_LITE_LOG", &["loud"]),
            ("MPI_LITE_INTERFACES", &["10.0.0.0/33", "^"]),
        ] {
            for value in values {
                assert!(
                    parse(name, value).unwrap_err().to_string().starts_with(&format!("{name}={value}: "))
                );
            }
        }
    }

    #[test]
    fn an_unknown_name_gets_the_nearest() {
        let warnings = parse("MPI_LITE_TRANSPORTS", "tcp").unwrap().warnings;
        assert_eq!(warnings, ["MPI_LITE_TRANSPORTS is not a setting; did you mean MPI_LITE_TRANSPORT?"]);
        assert!(parse("MPI_LITE_LOCAL_RANK", "0").unwrap().warnings.is_empty());
    }
}
