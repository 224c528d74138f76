//! The exported functions. Nothing else in the crate uses them.

mod attribute;
mod blocks;
mod buffered;
mod collective;
mod comm;
mod comm_create;
mod completion;
mod datatype;
mod environment;
mod errhandler;
mod error_code;
mod forms;
mod graph;
mod group;
mod info;
mod init;
mod integer;
mod name;
mod neighbour;
mod op;
mod p2p;
mod probe;
mod request;
mod status;
mod topology;
mod unsupported;
