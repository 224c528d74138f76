//! The values of `--map-by`, `--rank-by` and `--bind-to`.

use std::str::FromStr;

use crate::hosts::count;
use crate::{Error, Level, Result};

const PARTS: &str = "hwthread, core, l3cache, numa or socket";

/// How ranks are dealt out. The default fills each host's slots in turn.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MapBy {
    /// Whether consecutive ranks go to different hosts.
    pub by_node: bool,
    /// The parts of a host that take turns.
    pub part: Option<Level>,
    /// How many ranks each part gets, or each host if there is no `part`. It replaces the slots.
    pub per_part: Option<u32>,
    /// How many cores each rank gets.
    pub cores_per_rank: Option<u32>,
    /// Whether each hardware thread counts as a core.
    pub threads_as_cores: bool,
    /// Whether the parts of all hosts take turns, instead of one host filling up first.
    pub span: bool,
    /// Whether there may be more ranks than slots. `None` allows it, unless ranks would share the cores of `PE`.
    pub oversubscribe: Option<bool>,
}

/// How ranks are numbered once they have their places.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RankBy {
    /// Host by host.
    Slot,
    /// The hosts take turns.
    Node,
    /// Host by host, and within a host part by part.
    Fill,
    /// The parts of all hosts take turns.
    Span,
}

/// What each rank is bound to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BindTo {
    /// Ranks keep the inherited mask.
    Nothing,
    /// One part, or as many as Hydra's `core:4` says.
    Parts(Level, Option<u32>),
}

impl MapBy {
    /// Whether the number of ranks on a host depends on its layout.
    pub(crate) fn counts_parts(&self) -> bool {
        self.part.is_some() && (self.per_part.is_some() || self.span) || self.cores_per_rank.is_some()
    }
}

fn level(name: &str) -> Option<Level> {
    match name {
        "hwthread" => Some(Level::Thread),
        "core" | "l1cache" | "l2cache" => Some(Level::Core),
        "l3cache" => Some(Level::Cache),
        "numa" => Some(Level::Numa),
        "socket" | "package" => Some(Level::Package),
        _ => None,
    }
}

fn positive(text: &str) -> Result<u32> {
    count(text)
        .ok()
        .filter(|&count| count > 0)
        .ok_or_else(|| Error::Invalid(format!("`{text}` is not a count above 0")))
}

impl FromStr for MapBy {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let text = text.to_ascii_lowercase();
        let (mut words, mut map) = (text.split([':', ',']), Self::default());
        let mut unit = words.next().unwrap_or_default();
        if unit == "ppr" {
            map.per_part = Some(positive(words.next().unwrap_or_default())?);
            unit = words.next().unwrap_or_default();
        }
        match unit {
            "" | "slot" if map.per_part.is_none() => {}
            "node" => map.by_node = map.per_part.is_none(),
            _ => {
                map.part = Some(level(unit).ok_or_else(|| {
                    Error::Invalid(format!("expected slot, node, {PARTS}, or ppr:N:socket"))
                })?)
            }
        }
        for word in words {
            match word.split_once('=') {
                Some(("pe", cores)) => map.cores_per_rank = Some(positive(cores)?),
                None if word == "hwtcpus" => map.threads_as_cores = true,
                None if word == "span" => map.span = true,
                None if word == "oversubscribe" => map.oversubscribe = Some(true),
                None if word == "nooversubscribe" => map.oversubscribe = Some(false),
                None if word == "corecpus" => {}
                _ => {
                    return Err(Error::Invalid(format!(
                        "`{word}` is not PE=N, HWTCPUS, SPAN, OVERSUBSCRIBE or NOOVERSUBSCRIBE"
                    )));
                }
            }
        }
        Ok(map)
    }
}

impl FromStr for RankBy {
    type Err = &'static str;

    fn from_str(text: &str) -> std::result::Result<Self, Self::Err> {
        match &*text.to_ascii_lowercase() {
            "slot" => Ok(Self::Slot),
            "node" => Ok(Self::Node),
            // Each part gives out its cores in order.
            "fill" | "core" | "hwthread" => Ok(Self::Fill),
            "span" => Ok(Self::Span),
            _ => Err("expected slot, node, core, fill or span"),
        }
    }
}

impl FromStr for BindTo {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let text = text.to_ascii_lowercase();
        let mut words =
            text.split([':', ',']).filter(|word| !["overload-allowed", "if-supported"].contains(word));
        let (part, times) = (words.next().unwrap_or_default(), words.next().map(positive).transpose()?);
        match level(part) {
            Some(level) => Ok(Self::Parts(level, times)),
            None if part == "none" => Ok(Self::Nothing),
            None => Err(Error::Invalid(format!("expected none, {PARTS}"))),
        }
    }
}
