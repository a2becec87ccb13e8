//! The C library's call, through its shared object, against the Rust call.

use std::ffi::{CStr, CString, c_char, c_void};
use std::os::unix::ffi::OsStrExt;
use std::{mem, ptr};

use flakegen::Generator;

use crate::harness::{BURST_ROUNDS, burst, interleave};
use crate::table::Run;

type Open = extern "C" fn(u64, *const c_char, &mut *mut c_void) -> i32;
type Next = extern "C" fn(*mut c_void, &mut i64) -> i32;

pub fn rows(run: &Run) {
    run.row("burst, the C library", "our Rust call", || {
        let path = std::env::current_exe().unwrap().with_file_name("libflakegen.so");
        let path = CString::new(path.as_os_str().as_bytes()).unwrap();
        // SAFETY: it is our own library, and these are the types in its header.
        let (open, next) = unsafe {
            let library = libc::dlopen(path.as_ptr(), libc::RTLD_NOW);
            assert!(!library.is_null(), "build bindings/c beside this program");
            let find = |name: &CStr| libc::dlsym(library, name.as_ptr());
            (
                mem::transmute::<*mut c_void, Open>(find(c"flakegen_open_worker")),
                mem::transmute::<*mut c_void, Next>(find(c"flakegen_next")),
            )
        };
        // A layout of its own, since other rows hold worker ids of the default one.
        let layout = flakegen::Layout::TSID;
        let (mut handle, ids) =
            (ptr::null_mut(), Generator::builder().layout(layout).worker(1).build().unwrap());
        assert_eq!(open(1, ptr::null(), &mut handle), 0);
        let from_c = burst(
            #[inline(always)]
            || {
                let mut id = 0;
                assert_eq!(next(handle, &mut id), 0);
                id
            },
        );
        let from_rust = burst(
            #[inline(always)]
            || ids.next_id().unwrap(),
        );
        interleave(BURST_ROUNDS, [from_c], from_rust)
    });
}
