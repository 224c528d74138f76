//! What transports read: endpoint addresses, greetings, the records of TCP, and the heads of RDMA packets.
#![no_main]

use mpi_lite::transport::fuzzing::{Address, Addresses, EndpointAddress, Head, split};
use mpi_lite::transport::tcp;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Some(addresses) = Addresses::decode(bytes) {
        let _ = (addresses.host(), addresses.of("tcp"));
    }

    tcp::fuzzing::read_address(bytes);
    tcp::fuzzing::shake_hands(bytes);
    tcp::fuzzing::read_stream(bytes);

    let (one, other) = bytes.split_at(bytes.len() / 2);
    if let (Ok(one), Ok(other)) = (Address::parse(one), Address::parse(other)) {
        assert_eq!(one.compatible(&other).is_ok(), other.compatible(&one).is_ok());
    }
    if let Some(address) = EndpointAddress::decode(bytes) {
        assert_eq!(address.encode(), bytes);
    }
    if let Some((_, payload)) = split::<Head>(bytes) {
        assert_eq!(payload.len(), bytes.len() - size_of::<Head>());
    }
});
