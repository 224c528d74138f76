//! Both ends of a PMI connection, and the lines between the launcher and its agents.
#![no_main]

use std::io::Write;
use std::net::Shutdown;
use std::os::unix::net::UnixStream;

use mpi_lite::transport::bootstrap::{Bootstrap, PmiClient, Settings};
use mpi_lite_launcher::fuzzing::{Addressed, Connection, Decoder, Report, Store, encode};

/// A socket from which `bytes` can be read, and the other end, which takes the answers.
fn socket_with(bytes: &[u8]) -> (UnixStream, UnixStream) {
    let (ours, mut theirs) = UnixStream::pair().unwrap();
    ours.set_nonblocking(true).unwrap();
    theirs.write_all(bytes).unwrap();
    theirs.shutdown(Shutdown::Write).unwrap();
    (ours, theirs)
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut store = Store::default();
    store.put("known", "z00");
    let record = store.take_record(0..2);
    store.extend(Vec::from_iter(record));
    let (socket, _rank) = socket_with(bytes);
    Connection::new(socket, 0, 2).serve(&mut store, drop);

    let (socket, _launcher) = socket_with(bytes);
    if let Ok(client) = PmiClient::connect(socket.into(), 0, 2, &Settings::default()) {
        let _ = (client.get(1, "address"), client.put("address", b"x"), client.barrier("step"));
        let _ = (client.notice(), client.finalize());
    }

    // Also as a well-formed line, since few mutations of base64 reach what is inside.
    for line in [bytes, &encode(0, bytes)] {
        let _ = Decoder::default().feed::<Addressed>(line, |_, _| {});
        let _ = Decoder::default().feed::<(usize, Report)>(line, |_, _| {});
    }
});
