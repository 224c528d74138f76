//! The calls on error classes, codes and strings.

use crate::entry::anytime_calls;
use crate::error_code::{ADDED, class_of, string};
use crate::prelude::*;

anytime_calls!(
    fn Error_class(code: c_int, class: Out<c_int>) {
        class.set(class_of(code)?)
    }

    fn Error_string(code: c_int, text: TextOut, len: Out<c_int>) {
        class_of(code)?;
        len.set(text.set(string(code), abi::MAX_ERROR_STRING)?)
    }

    fn Add_error_class(class: Out<c_int>) {
        class.checked()?.set(lock(&ADDED).add(None))
    }

    fn Add_error_code(class: c_int, code: Out<c_int>) {
        ensure!(class_of(class)? == class, ERR_ARG, "{class} is not an error class");
        code.checked()?.set(lock(&ADDED).add(Some(class)))
    }

    fn Add_error_string(code: c_int, text: Text) {
        let (text, limit) = (text.bytes()?.to_vec(), abi::MAX_ERROR_STRING as usize);
        ensure!(text.len() <= limit, ERR_ARG, "a string of {} bytes is longer than {limit}", text.len());
        lock(&ADDED).find(code)?.text = Some(text);
        Ok(())
    }

    fn Remove_error_class(class: c_int) {
        lock(&ADDED).remove(class, true)
    }

    fn Remove_error_code(code: c_int) {
        lock(&ADDED).remove(code, false)
    }

    fn Remove_error_string(code: c_int) {
        let text = lock(&ADDED).find(code)?.text.take();
        text.map(drop).ok_or_else(|| failure!(ERR_ARG, "error code {code} has no string"))
    }
);
