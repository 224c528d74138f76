//! What each kind of handle stands for, and the parts that those objects are made of.

pub mod assertions;
pub mod attribute;
pub mod buffered;
pub mod comm;
pub mod datatype;
pub mod errhandler;
pub mod file;
pub mod generalized;
pub mod group;
pub mod info;
pub mod message;
pub mod name;
pub mod op;
pub mod request;
pub mod window;
