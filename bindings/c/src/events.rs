//! The library's warnings, for a program's log.

use std::ffi::{CString, c_char};

use flakegen::Level;

use crate::boundary::{Code, given, guard};

/// Has `hook` called with each warning, such as what a start waits for or why a lease is not renewed. It can be
/// set once. It runs on any thread, must not call flakegen, and must not keep the pointer.
#[unsafe(no_mangle)]
pub extern "C" fn flakegen_on_warning(hook: Option<extern "C" fn(message: *const c_char)>) -> Code {
    guard(|| {
        let hook = given(hook, "hook")?;
        Ok(flakegen::on_event(move |event| {
            if event.level() >= Level::Warn
                && let Ok(message) = CString::new(event.to_string())
            {
                hook(message.as_ptr());
            }
        })?)
    })
}
