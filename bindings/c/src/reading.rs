//! Reading and writing IDs, which needs no generator.

use std::ffi::c_char;

use flakegen::{Form, Topic};

use crate::boundary::{
    Code, Outcome, put, put_text, read_settings, required_text, settings_from, text,
};

#[repr(C)]
pub struct Parts {
    pub unix_millis: u64,
    pub worker: u64,
    pub sequence: u64,
}

/// Takes an ID apart. `layout` may be null, for FLAKEGEN_LAYOUT or the default.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flakegen_decode(id: i64, layout: *const c_char, out: *mut Parts) -> Code {
    let decode = || {
        // SAFETY: the caller's pointer is null or valid.
        let layout = unsafe { text(layout, "layout") }?.map(str::to_owned);
        let parts = settings_from(&[("layout", layout)])?.decode(id.try_into()?)?;
        let (unix_millis, worker) = (parts.unix_millis(), parts.worker());
        Ok(Parts { unix_millis, worker, sequence: parts.sequence() })
    };
    // SAFETY: the caller's pointer is null or valid.
    unsafe { put(out, decode) }
}

unsafe fn read_form(
    form: *const c_char,
    prefix: *const c_char,
    settings: *const c_char,
) -> Outcome<Form> {
    // SAFETY: the caller's pointers are null or valid.
    unsafe {
        let settings = read_settings(settings, &[Topic::Form], "a text form")?;
        Ok(settings.form(required_text(form, "form")?, text(prefix, "prefix")?)?)
    }
}

/// Writes an ID in a text `form`: decimal, base32, base62, hex, typed, public, opaque or code. 64 bytes are
/// enough. `prefix` is for typed and public, and otherwise null. `settings` may be null, or give `key` and `scope`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flakegen_encode(
    id: i64,
    form: *const c_char,
    prefix: *const c_char,
    settings: *const c_char,
    out: *mut c_char,
    size: usize,
) -> Code {
    // SAFETY: the caller's pointers are null or valid, and `out` has room for `size`.
    unsafe {
        put_text(out, size, || Ok(read_form(form, prefix, settings)?.encode(id.try_into()?)?))
    }
}

/// Reverses flakegen_encode.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flakegen_parse(
    text: *const c_char,
    form: *const c_char,
    prefix: *const c_char,
    settings: *const c_char,
    out: *mut i64,
) -> Code {
    // SAFETY: the caller's pointers are null or valid.
    unsafe {
        put(out, || {
            Ok(read_form(form, prefix, settings)?.parse(required_text(text, "text")?)?.into())
        })
    }
}
