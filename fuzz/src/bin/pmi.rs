//! Both ends of a PMI connection, and the lines between the launcher and its agents.
#![no_main]

use std::io::Write;
use std::net::Shutdown;
use std::os::unix::net::UnixStream;

use mpi_lite::transport::bootstrap::{Bootstrap, PmiClient, Settings};
use mpi_lite_launcher::fuzzing::{Command, Connection, Report, Store, decode, encode};

/// A socket from which `bytes` can be read, and the other end, which takes the answers.
fn socket_with(bytes: &[u8]) -> (UnixStream, UnixStream) {
    let (ours, mut theirs) = UnixStream::pair().unwrap();
    ours.set_nonblocking(true).unwrap();
    theirs.write_all(bytes).unwrap();
    theirs.shutdown(Shutdown::Write).unwrap();
    (ours, theirs)
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (socket, _rank) = socket_with(bytes);
    Connection::new(socket, 0, 2).serve(&Store::from([("known".to_owned(), "z00".to_owned())]), drop);

    let (socket, _launcher) = socket_with(bytes);
    if let Ok(client) = PmiClient::connect(socket.into(), 0, 2, &Settings::default()) {
        let _ = (client.get(1, "address"), client.put("address", b"x"), client.barrier("step"));
        let _ = (client.notice(), client.finalize());
    }

    // Also as a well-formed line, since few mutations of base64 reach what is inside.
    for line in [bytes, &encode(bytes)] {
        let _ = (decode::<Command>(line), decode::<Report>(line));
    }
});
