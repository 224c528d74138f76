//! What transports read: cards, addresses, greetings, and the records of TCP and of RDMA packets.
#![no_main]

use mpi_lite::transport::fuzzing::{Address, Card, Grant, Head, Record, split};
use mpi_lite::transport::tcp;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Some(card) = Card::decode(bytes) {
        let _ = (card.host(), card.address("tcp"));
    }

    tcp::fuzzing::read_address(bytes);
    tcp::fuzzing::shake_hands(bytes);
    tcp::fuzzing::read_stream(bytes);

    let (one, other) = bytes.split_at(bytes.len() / 2);
    if let (Ok(one), Ok(other)) = (Address::parse(one), Address::parse(other)) {
        assert_eq!(one.compatible(&other).is_ok(), other.compatible(&one).is_ok());
    }
    if let Some((_, records)) = split::<Head>(bytes) {
        let mut offset = 0;
        while let Some((_, payload)) = Record::at(records, offset) {
            offset = payload.end;
            split::<Grant>(&records[payload]);
        }
    }
});
