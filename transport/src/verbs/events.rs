//! A device's asynchronous events, which tell why traffic has stopped.

use std::mem::MaybeUninit;

use super::adapter::Adapter;
use super::sys::*;
use crate::rdma::{DeviceError, Result, text};

/// Takes the events that have come, and notes any trouble in the adapter's description.
pub fn read(adapter: &mut Adapter) -> Result<()> {
    let (library, mut event) = (adapter.library, MaybeUninit::<ibv_async_event>::uninit());
    // SAFETY: the context is open, and its descriptor does not block.
    while unsafe { (library.ibv_get_async_event)(adapter.context.raw(), event.as_mut_ptr()) } == 0 {
        // SAFETY: the call has filled the event in, and the library has a constant string for every type.
        let (kind, name) = unsafe {
            let kind = (*event.as_ptr()).event_type;
            (kind, text((library.ibv_event_type_str)(kind)))
        };
        let is_other_port = [IBV_EVENT_PORT_ERR, IBV_EVENT_PORT_ACTIVE].contains(&kind)
            // SAFETY: these events have a port's number.
            && unsafe { (*event.as_ptr()).element.port_num } != adapter.port.into();
        // SAFETY: each event is acknowledged once, or its object could never be destroyed.
        unsafe { (library.ibv_ack_async_event)(event.as_mut_ptr()) };
        log::debug!("{}: {name}", adapter.description);
        match kind {
            _ if is_other_port => {}
            IBV_EVENT_PORT_ERR => adapter.note_trouble(", whose link is down"),
            IBV_EVENT_PORT_ACTIVE => adapter.note_trouble(""),
            IBV_EVENT_QP_FATAL | IBV_EVENT_QP_REQ_ERR | IBV_EVENT_QP_ACCESS_ERR => {
                adapter.note_trouble(&format!(", which has reported: {name}"));
            }
            IBV_EVENT_DEVICE_FATAL | IBV_EVENT_CQ_ERR | IBV_EVENT_SRQ_ERR => {
                return Err(DeviceError::Fatal(adapter.description.clone(), name));
            }
            _ => {}
        }
    }
    Ok(())
}
