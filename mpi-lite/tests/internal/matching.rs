//! The two matching queues against lists that are searched from the front.

use crate::engine::{ANY_SOURCE, ANY_TAG, Context, Envelope, Lane, RequestId};
use crate::internals::{Posted, Ticket, Unexpected};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

/// A context, a source and a tag.
type Key = (u64, i32, i32);

#[derive(Clone, Debug)]
enum Step {
    Arrive(Key),
    Receive(Key),
    Probe(Key),
    CancelReceive(prop::sample::Index),
    CancelMessage(prop::sample::Index),
}

fn step() -> impl Strategy<Value = Step> {
    let pattern = || {
        (0..2u64, prop_oneof![3 => 0..3, 1 => Just(ANY_SOURCE)], prop_oneof![3 => 0..3, 1 => Just(ANY_TAG)])
    };
    prop_oneof![
        6 => (0..2u64, 0..3, 0..3).prop_map(Step::Arrive),
        6 => pattern().prop_map(Step::Receive),
        2 => pattern().prop_map(Step::Probe),
        1 => any::<prop::sample::Index>().prop_map(Step::CancelReceive),
        1 => any::<prop::sample::Index>().prop_map(Step::CancelMessage),
    ]
}

fn envelope((context, source, tag): Key) -> Envelope {
    Envelope::new(Context(context), Lane::PointToPoint, source, tag)
}

fn accepts(pattern: Key, message: Key) -> bool {
    pattern.0 == message.0
        && [ANY_SOURCE, message.1].contains(&pattern.1)
        && [ANY_TAG, message.2].contains(&pattern.2)
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn the_oldest_match_wins(steps in prop::collection::vec(step(), 0..300)) {
        let (mut posted, mut unexpected) = (Posted::default(), Unexpected::<usize>::default());
        let (mut receives, mut messages) = (Vec::<(Key, RequestId)>::new(), Vec::<(Key, Ticket, usize)>::new());
        for (time, step) in steps.into_iter().enumerate() {
            // The lowest free id, so that ids are reused as they are in the engine.
            let in_use = |id: &RequestId| receives.iter().any(|entry| entry.1 == *id);
            let id = (1..).filter_map(RequestId::from_number).find(|id| !in_use(id)).unwrap();
            match step {
                Step::Arrive(key) => {
                    let expected = receives.iter().position(|entry| accepts(entry.0, key)).map(|at| receives.remove(at).1);
                    if time % 4 == 0 {
 prop_assert_eq!(posted.peek(envelope(key)), expected);
 }
                    prop_assert_eq!(posted.take(envelope(key)), expected);
                    if expected.is_none() {
                        let is_put_back = time % 5 == 0;
                        let push = if is_put_back { Unexpected::push_oldest } else { Unexpected::push };
                        let (ticket, message) = push(&mut unexpected, envelope(key), time as u64);
                        *message = time;
                        messages.insert(if is_put_back { 0 } else { messages.len() }, (key, ticket, time));
                    }
                }
                Step::Receive(key) | Step::Probe(key) => {
                    let at = messages.iter().position(|entry| accepts(key, entry.0));
                    prop_assert_eq!(unexpected.find(envelope(key)), at.map(|at| messages[at].1));
                    match (step, at) {
                        (Step::Receive(_), Some(at)) => _ = unexpected.remove(messages.remove(at).1),
                        (Step::Receive(_), None) => {
                            posted.push(envelope(key), id);
                            receives.push((key, id));
                        }
                        _ => {}
                    }
                }
                Step::CancelReceive(at) if !receives.is_empty() => {
                    posted.remove(receives.remove(at.index(receives.len())).1);
                }
                Step::CancelMessage(at) if !messages.is_empty() => {
                    unexpected.remove(messages.remove(at.index(messages.len())).1);
                }
                _ => {}
            }
            prop_assert_eq!(posted.is_empty(), receives.is_empty());
            prop_assert!(unexpected.iter().eq(messages.iter().map(|entry| (envelope(entry.0), &entry.2))));
        }
    }
}
