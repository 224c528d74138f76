//! libfabric takes its settings from the environment alone. Ours are there only while an endpoint is opened, so
//! that no child inherits them.

use std::collections::HashMap;
use std::ffi::{CString, OsStr, OsString, c_char};
use std::path::Path;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::{env, fs, ptr};

use rustix::mm::{UserfaultfdFlags, userfaultfd};

use crate::Job;

/// How the file names of GPU runtimes and their collective libraries begin.
const GPU_LIBRARIES: [&str; 8] = [
    "libcuda.",
    "libcudart",
    "libnccl",
    "libamdhip64",
    "libhsa-runtime",
    "librccl",
    "libze_loader",
    "libnrt.",
];
/// `UFFD_USER_MODE_ONLY`, which libfabric passes where its headers know it. It needs no privilege.
const USER_MODE_ONLY: UserfaultfdFlags = UserfaultfdFlags::from_bits_retain(1);

type Variables = Vec<(&'static str, String)>;

/// What the defaults depend on.
#[derive(Default)]
pub struct Process {
    variables: HashMap<OsString, OsString>,
    /// Its `/proc/self/maps`.
    maps: String,
    has_userfaultfd: bool,
    /// Slingshot's kernel module for watching memory.
    has_kdreg2: bool,
}

impl Process {
    pub fn this(providers: &[&str]) -> Self {
        // SAFETY: the descriptor is closed unused.
        let is_granted = |flags| unsafe { userfaultfd(UserfaultfdFlags::CLOEXEC | flags) }.is_ok();
        Self {
            variables: env::vars_os().collect(),
            maps: fs::read_to_string("/proc/self/maps").unwrap_or_default(),
            has_userfaultfd: needs_cache(providers)
                && (is_granted(USER_MODE_ONLY) || is_granted(UserfaultfdFlags::empty())),
            has_kdreg2: Path::new("/dev/kdreg2").exists(),
        }
    }

    fn variable(&self, name: &str) -> Option<&str> {
        self.variables.get(OsStr::new(name))?.to_str()
    }

    fn has_gpu_runtime(&self) -> bool {
        let mut files = self.maps.lines().filter_map(|line| line.rsplit_once('/'));
        files.any(|(_, file)| GPU_LIBRARIES.iter().any(|library| file.starts_with(library)))
    }

    /// How libfabric is to learn that memory in its registration cache has been unmapped. Its own default,
    /// `memhooks`, patches the allocator.
    fn monitor(&self, providers: &[&str]) -> Option<&'static str> {
        let kdreg2 = (self.has_kdreg2 && providers.contains(&"cxi")).then_some("kdreg2");
        let is_zero = |name| self.variable(name) == Some("0");
        let has_cache =
            needs_cache(providers) && !is_zero("FI_MR_CACHE_MAX_COUNT") && !is_zero("FI_MR_CACHE_MAX_SIZE");
        self.has_userfaultfd.then_some("userfaultfd").or(kdreg2).filter(|_| has_cache)
    }
}

/// `opx` does not open without libfabric's registration cache, and `cxi` would map and unmap every packet.
/// The other providers use our registrations.
fn needs_cache(providers: &[&str]) -> bool {
    providers.contains(&"opx") || providers.contains(&"cxi")
}

/// Whether the variables now in force give libfabric a memory monitor.
pub fn has_monitor() -> bool {
    !env::var("FI_MR_CACHE_MONITOR").is_ok_and(|monitor| monitor == "disabled")
}

/// What to set for a host whose ports need `providers`, unless the user has set it.
pub fn defaults(job: &Job, providers: &[&str], process: &Process) -> Variables {
    let mut defaults = Variables::new();
    let mut set = |name, value: &str| defaults.push((name, value.to_owned()));
    // libfabric would load every GPU driver that it finds. But it reads this once, for NCCL's use of it too.
    if !process.has_gpu_runtime() {
        set("FI_HMEM", "system");
    }
    // A site that names a monitor wants the cache, and `cxi` refuses to open with one and no cache.
    if process.variable("FI_MR_CACHE_MONITOR").is_none() {
        let monitor = process.monitor(providers);
        set("FI_MR_CACHE_MONITOR", monitor.unwrap_or("disabled"));
        if monitor.is_none() {
            set("FI_MR_CACHE_MAX_COUNT", "0");
        }
    }
    // Before Linux 5.13, `efa` otherwise aborts a rank that forks. It refuses this beside a choice of huge pages.
    let chooses_pages =
        ["FI_EFA_USE_HUGE_PAGE", "RDMAV_HUGEPAGES_SAFE"].iter().any(|name| process.variable(name).is_some());
    if providers.contains(&"efa") && !chooses_pages {
        set("FI_EFA_FORK_SAFE", "1");
    }
    // Queues are sized by this, and the default is too much for some devices and too little for big jobs.
    set("FI_UNIVERSE_SIZE", &job.size.max(16).to_string());
    // Omni-Path keeps concurrent jobs apart by this key, and has one default for all of them.
    let key = hex::encode(&job.secret.sign(b"mpi-lite ofi job key")[..16]);
    let uuid = [&key[..8], &key[8..12], &key[12..16], &key[16..20], &key[20..]].join("-");
    set("FI_PSM2_UUID", &uuid);
    set("FI_OPX_UUID", &uuid);
    // Before 1.18, `tcp` runs under `ofi_rxm`. These would do harm where that layer drives a device.
    if matches!(process.variable("FI_PROVIDER"), Some("tcp" | "tcp;ofi_rxm")) {
        // A receive is always posted first, so the layer's own rendezvous is a wasted round trip.
        set("FI_OFI_RXM_EAGER_LIMIT", &(1 << 30).to_string());
        // Its 4096 buffers are used in turn, which misses the cache for every message.
        set("FI_OFI_RXM_MSG_RX_SIZE", "16");
    }
    if let Some(ports) = &job.settings.ports {
        set("FI_TCP_PORT_LOW_RANGE", &ports.start().to_string());
        set("FI_TCP_PORT_HIGH_RANGE", &ports.end().to_string());
    }
    defaults
}

/// Runs `work` with those of the variables that are not set.
pub fn with<R>(variables: Variables, work: impl FnOnce() -> R) -> R {
    let missing = variables.into_iter().filter(|(name, _)| env::var_os(name).is_none());
    // They are never freed, since providers keep pointers into them.
    let entries = missing.filter_map(|(name, value)| CString::new(format!("{name}={value}")).ok());
    let added = Vec::from_iter(entries.map(CString::into_raw));
    edit(|list| list.extend(&added));
    let result = work();
    edit(|list| list.retain(|entry| !added.contains(entry)));
    result
}

/// `setenv` could free the list under a thread that is reading it, so this puts another in its place, and frees neither.
fn edit(change: impl FnOnce(&mut Vec<*mut c_char>)) {
    unsafe extern "C" {
        static environ: AtomicPtr<*mut c_char>;
    }
    // SAFETY: the list is null or ends in null, and a program may not change it while other threads read it.
    unsafe {
        let old = environ.load(Ordering::Acquire);
        let entries = (0..).map_while(|index| (!old.is_null()).then(|| *old.add(index)));
        let mut list = Vec::from_iter(entries.take_while(|entry| !entry.is_null()));
        change(&mut list);
        list.push(ptr::null_mut());
        environ.store(list.leak().as_mut_ptr(), Ordering::Release);
    }
}

#[cfg(test)]
mod tests {
    use mpi_lite_bootstrap::{Settings, in_process};

    use super::*;

    /// The defaults whose names start with `prefix`.
    fn chosen(prefix: &str, provider: &str, process: &Process) -> String {
        let job = Job::join(&*in_process(1)[0], Settings::default()).unwrap();
        let all = defaults(&job, &[provider], process).into_iter();
        Vec::from_iter(
            all.filter_map(|(name, value)| Some(format!("{}={value}", name.strip_prefix(prefix)?))),
        )
        .join(" ")
    }

    fn with_variable(name: &str, value: &str) -> Process {
        Process { variables: [(name.into(), value.into())].into(), ..Process::default() }
    }

    #[test]
    fn omni_path_and_slingshot_get_a_registration_cache_and_nothing_patches_the_allocator() {
        let cache = |provider, has_userfaultfd, has_kdreg2| {
            chosen("FI_MR_CACHE_", provider, &Process { has_userfaultfd, has_kdreg2, ..Process::default() })
        };
        assert_eq!([cache("opx", true, false), cache("cxi", true, true)], ["MONITOR=userfaultfd"; 2]);
        assert_eq!(cache("cxi", false, true), "MONITOR=kdreg2");
        let without = [cache("opx", false, true), cache("cxi", false, false), cache("efa", true, true)];
        assert_eq!(without, ["MONITOR=disabled MAX_COUNT=0"; 3]);
        assert_eq!(chosen("FI_MR_CACHE_", "cxi", &with_variable("FI_MR_CACHE_MONITOR", "memhooks")), "");
    }

    #[test]
    fn a_cache_that_the_user_has_turned_off_gets_no_monitor() {
        for name in ["FI_MR_CACHE_MAX_COUNT", "FI_MR_CACHE_MAX_SIZE"] {
            let process = Process { has_userfaultfd: true, ..with_variable(name, "0") };
            assert_eq!(chosen("FI_MR_CACHE_MONITOR", "cxi", &process), "=disabled");
        }
    }

    #[test]
    fn gpu_memory_is_ruled_out_only_in_a_process_that_has_no_gpu_runtime() {
        let hmem = |file: &str| {
            let maps = format!("7f00-7f01 r-xp 00000000 08:01 12 {file}\n");
            chosen("FI_HMEM", "efa", &Process { maps, ..Process::default() })
        };
        assert_eq!([hmem("/opt/lib/libnccl.so.2"), hmem("/opt/libnccl/libm.so.6")], ["", "=system"]);
    }

    #[test]
    fn efa_is_fork_safe_unless_the_user_has_chosen_huge_pages() {
        assert_eq!(chosen("FI_EFA_", "efa", &Process::default()), "FORK_SAFE=1");
        assert_eq!(chosen("FI_EFA_", "efa", &with_variable("FI_EFA_USE_HUGE_PAGE", "1")), "");
    }

    #[test]
    fn defaults_are_in_the_environment_for_a_while_and_leave_the_rest_alone() {
        let now = || Vec::from_iter(env::vars_os());
        let before = now();
        let during = with(vec![("PATH", "/nowhere".to_owned()), ("FI_TEST_DEFAULT", "a=b".to_owned())], now);
        assert_eq!(during, [before.clone(), vec![("FI_TEST_DEFAULT".into(), "a=b".into())]].concat());
        assert_eq!(now(), before);
    }
}
