//! Memory that processes share: with the children that they fork, or through a file.

use std::ops::Deref;
use std::ptr::NonNull;
use std::sync::Arc;

use crate::error::{Error, ErrorKind, Result};

/// A type that can lie in shared memory.
///
/// # Safety
///
/// It must consist of atomic integers alone, so that any bytes are a value and anyone may write.
pub(crate) unsafe trait Zeroed: Default + Sync {}

/// An array in shared memory, which starts as zeros. It is unmapped when its last element is dropped.
///
/// Where there is no `fork`, and under loom, it lies on the heap.
pub(crate) struct Memory<T: Zeroed>(NonNull<[T]>);

// SAFETY: `Memory` owns its mapping, and gives out only shared references to `T`, which is `Sync`.
unsafe impl<T: Zeroed> Send for Memory<T> {}
// SAFETY: as for `Send`.
unsafe impl<T: Zeroed> Sync for Memory<T> {}

impl<T: Zeroed> Memory<T> {
    /// Memory for this process and the children that it forks.
    pub(crate) fn anonymous(len: usize) -> Result<Self> {
        #[cfg(all(unix, not(flakegen_loom)))]
        let memory = Self::map(len, libc::MAP_ANONYMOUS, -1);
        #[cfg(not(all(unix, not(flakegen_loom))))]
        let memory: std::io::Result<_> =
            Ok(Self(NonNull::from(Box::leak((0..len).map(|_| T::default()).collect()))));
        memory.map_err(|error| Error::new(ErrorKind::System, format!("cannot map memory: {error}")))
    }

    /// The start of `file`, which is made long enough. Its pages are allocated now: on a full
    /// file system, the first touch of one that is only mapped would kill the process.
    #[cfg(all(target_os = "linux", not(flakegen_loom)))]
    pub(crate) fn of_file(file: &std::fs::File, len: usize) -> std::io::Result<Self> {
        use std::os::fd::AsRawFd;
        let bytes = (len * size_of::<T>()) as libc::off_t;
        loop {
            // SAFETY: the call takes no pointer, and the descriptor is open.
            match unsafe { libc::posix_fallocate(file.as_raw_fd(), 0, bytes) } {
                0 => return Self::map(len, 0, file.as_raw_fd()),
                libc::EINTR => {}
                code => return Err(std::io::Error::from_raw_os_error(code)),
            }
        }
    }

    #[cfg(all(unix, not(flakegen_loom)))]
    fn map(len: usize, flags: libc::c_int, descriptor: libc::c_int) -> std::io::Result<Self> {
        let (bytes, access) = (len * size_of::<T>(), libc::PROT_READ | libc::PROT_WRITE);
        let flags = flags | libc::MAP_SHARED;
        // SAFETY: the kernel picks an address that is not in use.
        let start =
            unsafe { libc::mmap(std::ptr::null_mut(), bytes, access, flags, descriptor, 0) };
        match NonNull::new(start).filter(|start| start.as_ptr() != libc::MAP_FAILED) {
            Some(start) => Ok(Self(NonNull::slice_from_raw_parts(start.cast(), len))),
            None => Err(std::io::Error::last_os_error()),
        }
    }

    pub(crate) fn into_elements(self) -> impl Iterator<Item = Element<T>> {
        let memory = Arc::new(self);
        (0..memory.len()).map(move |index| Element {
            value: NonNull::from(&memory[index]),
            _memory: memory.clone(),
        })
    }
}

impl<T: Zeroed> Deref for Memory<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: the memory is aligned to a page and stays mapped until `drop`, and `Zeroed` makes
        // all bytes valid.
        unsafe { self.0.as_ref() }
    }
}

impl<T: Zeroed> Drop for Memory<T> {
    fn drop(&mut self) {
        #[cfg(all(unix, not(flakegen_loom)))]
        // SAFETY: this is the mapping that `map` made, and no reference to it is left.
        unsafe {
            libc::munmap(self.0.as_ptr().cast(), self.0.len() * size_of::<T>())
        };
        #[cfg(not(all(unix, not(flakegen_loom))))]
        // SAFETY: this is the box that `anonymous` leaked, and no reference to it is left.
        drop(unsafe { Box::from_raw(self.0.as_ptr()) });
    }
}

/// One element of a [`Memory`]. It points straight at it, which spares a cold call a cache miss.
#[repr(C)]
pub(crate) struct Element<T: Zeroed> {
    value: NonNull<T>,
    _memory: Arc<Memory<T>>,
}

// SAFETY: it stands for a `&T`, and `T` is `Sync`.
unsafe impl<T: Zeroed> Send for Element<T> {}
// SAFETY: as for `Send`.
unsafe impl<T: Zeroed> Sync for Element<T> {}

impl<T: Zeroed> Clone for Element<T> {
    fn clone(&self) -> Self {
        Self { value: self.value, _memory: Arc::clone(&self._memory) }
    }
}

impl<T: Zeroed> Deref for Element<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: `_memory` keeps the element mapped.
        unsafe { self.value.as_ref() }
    }
}
