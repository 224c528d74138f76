//! Starting, cancelling and freeing requests, and the calls of generalized requests.

use raw::Cleanup;

use crate::entry::calls;
use crate::object::generalized::{Callbacks, Cancel, Free, Query};
use crate::object::request::RequestObject;
use crate::prelude::*;
use crate::process::runtime;

calls!(
    fn Start(request: Out<Request>) {
        request.get()?.start()
    }

    fn Startall(count: c_int, requests: Array<Request>) {
        requests.slice(length(count)?)?.iter().try_for_each(|request| request.start())
    }

    fn Cancel(request: Out<Request>) {
        let handle = request.get()?;
        match handle.parts()? {
            (_, Some(RequestObject::Generalized { request, callbacks })) => {
                // The callback may free the handle.
                let _kept = handle.get()?.share();
                return callbacks.cancel(request.is_complete());
            }
            (Some(id), _) => runtime().lock().cancel(id),
            (None, _) => {}
        }
        Ok(())
    }

    fn Request_free(request: Out<Request>) {
        let handle = request.get()?;
        let (operation, object) = handle.parts()?;
        operation.into_iter().for_each(|id| runtime().release(id));
        request.set(abi::REQUEST_NULL)?;
        match object {
            Some(RequestObject::Generalized { request, .. }) if request.abandon() == Cleanup::Now => {
                handle.free_generalized()
            }
            Some(RequestObject::Persistent { .. }) => handle.unregister().map(drop),
            _ => Ok(()),
        }
    }

    fn Grequest_start(
        query: Option<Query>,
        free: Option<Free>,
        cancel: Option<Cancel>,
        state: usize,
        request: Out<Request>,
    ) {
        let (handle, callbacks) = (request.checked()?, Callbacks { query, free, cancel, state });
        let request = raw::Generalized::start(runtime());
        handle.set(Request::register(RequestObject::Generalized { request, callbacks }))
    }

    fn Grequest_complete(request: Request) {
        // Shared, since the thread that waits frees the request as soon as it is complete.
        let object = request.get()?.share();
        let RequestObject::Generalized { request: generalized, .. } = &*object else {
            return Err(failure!(ERR_REQUEST, "{request} is not a generalized request"));
        };
        match generalized.complete(runtime()) {
            Some(Cleanup::Now) => request.free_generalized(),
            Some(Cleanup::Later) => Ok(()),
            None => Err(failure!(ERR_REQUEST, "the request with {request} is already complete")),
        }
    }
);
