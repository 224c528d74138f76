//! Job control: what the launcher does about failures, signals and timers, and how it ends the job.

use std::sync::mpsc::Receiver;
use std::thread;
use std::time::{Duration, Instant};

use libc::{SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGSTOP, SIGTERM, SIGTSTP, SIGUSR1, SIGUSR2};
use mpi_lite_bootstrap::LOST_PEER_STATUS;
use signal_hook::low_level::{raise, signal_name};

use super::printer::Text;
use super::ranks::{Blame, Outcome};
use super::timers::Timer;
use super::{Event, Supervisor, terminal};
use crate::links::Links;
use crate::protocol::Command;

/// After a failure, the others get this long to finish what they print, such as rank 0's usage message.
const LAST_WORDS: Duration = Duration::from_millis(100);
/// A rank that lost a peer may be heard before that peer's exit is.
const FINDING_THE_CAUSE: Duration = Duration::from_millis(400);
/// From SIGTERM to SIGKILL after a failure. With the above, the job is over within a second.
const CLEANING_UP: Duration = Duration::from_millis(400);
/// How long ranks get to say what they are doing. A blocked rank checks four times in that time.
const ANSWERING: Duration = Duration::from_secs(1);
/// How long killed ranks, and then the reader of an interrupted job's output, are waited for.
const GIVING_UP: Duration = Duration::from_secs(5);
/// An interrupt sooner after the first is the same one, sent to both the launcher and its group.
const ECHO: Duration = Duration::from_millis(200);
/// Other threads write the commands for remote agents, and need this long before the launcher stops them.
const PASSING_ON: Duration = Duration::from_millis(200);
/// How many of the hosts behind a lost one are named.
const HOSTS_NAMED: usize = 3;
/// The status of `timeout(1)`.
const TIMED_OUT: u8 = 124;

impl Supervisor<'_> {
    /// After a failure, sets the time at which the ranks are ended. Finding the cause brings that time forward.
    pub(super) fn schedule_end(&mut self) {
        if let Some(blame) = self.ranks.reason_to_end().filter(|_| self.ended_at.is_none()) {
            let delay = if blame == Blame::Cause { LAST_WORDS } else { FINDING_THE_CAUSE };
            let failed_at = *self.failed_at.get_or_insert(self.timers.now());
            self.timers.set_at(Timer::End, failed_at + delay);
        }
    }

    /// Once all agents are gone, waits until their output has been printed.
    pub(super) fn finish_printing(mut self, inbox: &Receiver<Event>) -> Outcome {
        self.timers.clear();
        if self.interrupted {
            self.timers.set(Timer::GiveUp, GIVING_UP);
        }
        let _ = self.printer.send(Text::End { failed: self.ranks.outcome().cause.is_some() });
        loop {
            match self.timers.next(inbox) {
                Ok(Event::AllPrinted) => return self.ranks.outcome(),
                Ok(Event::Signal(signal @ (SIGTERM | SIGINT | SIGHUP))) => break self.signal(signal),
                Ok(Event::PrintFailed { status, cause }) => self.ranks.fail(status, cause),
                Ok(_) => {}
                Err(_) => break,
            }
        }
        // After `2>&1`, printing the cause would wait for the very reader that was given up on.
        let outcome = self.ranks.outcome();
        Outcome { cause: outcome.cause.filter(|_| terminal::has_space_for_errors()), ..outcome }
    }

    pub(super) fn lose_host(&mut self, host: usize, why: &str) {
        let (name, behind) = (|host: usize| &*self.site.hosts[host].name, self.tree.behind(host));
        let names = Vec::from_iter(behind.iter().copied().take(HOSTS_NAMED).map(name)).join(", ");
        let others = match behind.len() {
            0 => String::new(),
            1..=HOSTS_NAMED => format!(", and with it the way to {names}"),
            all => format!(", and with it the way to {names} and {} more", all - HOSTS_NAMED),
        };
        self.ranks.lose_host(format!("{}: lost the host{others}: {why}", name(host)));
    }

    /// Ranks give up on a silent host before its parent does, and may name only one of the hosts behind it.
    fn blame_silent_parent(&mut self) {
        let is_silent = |&host: &usize| {
            self.tree.children(host).next().is_some() && self.ranks.remain_on(&self.site.hosts[host].name)
        };
        if let Some((host, cause)) =
            (0..self.site.hosts.len()).find(is_silent).zip(self.ranks.outcome().cause)
        {
            self.lose_host(host, &format!("no answer when the job ended because {cause}"));
        }
    }

    pub(super) fn signal(&mut self, signal: i32) {
        match (signal, self.ended_at) {
            (SIGQUIT, _) => self.ask_for_states(),
            (SIGUSR1 | SIGUSR2, _) => self.broadcast(Command::Signal(signal)),
            (SIGTSTP, _) => {
                self.broadcast(Command::Signal(SIGTSTP));
                thread::sleep(PASSING_ON);
                let _ = raise(SIGSTOP);
                self.broadcast(Command::Signal(SIGCONT));
            }
            (SIGINT, Some(ended_at)) if ended_at.elapsed() > ECHO => self.expire(Timer::Kill),
            (_, Some(_)) => {}
            (_, None) => {
                let name = signal_name(signal).unwrap_or("a signal");
                self.interrupt(signal, 128 + signal as u8, format!("the job was ended by {name}"));
            }
        }
    }

    pub(super) fn expire(&mut self, timer: Timer) {
        match timer {
            Timer::Stalled => self.ranks.describe_barrier().into_iter().for_each(|barrier| self.say(barrier)),
            Timer::TimeUp => {
                self.ask_for_states();
                self.timers.set(Timer::TimeUpShown, ANSWERING);
            }
            Timer::ShowStates => {
                let notes = self.ranks.describe_barrier().into_iter().chain(self.ranks.describe_exits());
                let table = (self.render)(&self.states);
                let lines: Vec<_> = table.lines().map(str::to_owned).chain(notes).collect();
                self.say(format!("what the ranks are doing:\n{}", lines.join("\n")));
            }
            Timer::TimeUpShown => {
                let limit = self.job.timeout.unwrap_or_default();
                self.interrupt(SIGTERM, TIMED_OUT, format!("the job ran past its --timeout of {limit:?}"));
            }
            Timer::End => self.end(SIGTERM, CLEANING_UP),
            Timer::Kill => {
                self.broadcast(Command::Kill);
                self.timers.set(Timer::GiveUp, GIVING_UP);
            }
            Timer::GiveUp => {
                self.blame_silent_parent();
                self.links = Links::default();
            }
        }
    }

    fn ask_for_states(&mut self) {
        if !self.timers.is_set(Timer::ShowStates) {
            self.states = vec![None; self.ranks.len()];
            self.broadcast(Command::Describe);
            self.timers.set(Timer::ShowStates, ANSWERING);
        }
    }

    fn interrupt(&mut self, signal: i32, status: u8, cause: String) {
        self.interrupted = true;
        self.ranks.fail(status, cause);
        self.end(signal, self.job.grace);
    }

    fn end(&mut self, signal: i32, grace: Duration) {
        self.ranks.settle();
        self.ended_at = Some(Instant::now());
        self.timers.clear();
        self.broadcast(Command::End(signal));
        // Before the start, a host that is still connecting is not waited for.
        match self.ranks.len() {
            0 => self.timers.set(Timer::GiveUp, CLEANING_UP),
            _ => self.timers.set(Timer::Kill, grace),
        }
    }

    pub(super) fn fail_at(&mut self, host: usize, cause: &str) {
        self.ranks.fail(LOST_PEER_STATUS as u8, format!("{}: {cause}", self.site.hosts[host].name));
    }
}
