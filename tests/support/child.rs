//! Forked children for a test to work in.

use std::io::{Read, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};

use flakegen::Id;

/// A forked child. It is killed if it is dropped before it has ended.
pub struct Child {
    pid: libc::pid_t,
    output: std::io::PipeReader,
}

impl Child {
    /// Runs `work` in a forked child, which then leaves without dropping anything.
    pub fn fork(work: impl FnOnce() -> Vec<Id>) -> Self {
        let (output, mut writer) = std::io::pipe().unwrap();
        // SAFETY: the child runs only `work`, and leaves by `_exit`.
        unsafe {
            let pid = libc::fork();
            assert!(pid >= 0);
            if pid == 0 {
                libc::alarm(60);
                let report = || {
                    let bytes = work().into_iter().flat_map(|id| u64::from(id).to_ne_bytes());
                    writer.write_all(&bytes.collect::<Vec<_>>()).unwrap();
                };
                libc::_exit(catch_unwind(AssertUnwindSafe(report)).is_err().into());
            }
            Self { pid, output }
        }
    }

    pub fn signal(&self, signal: libc::c_int) {
        // SAFETY: the child has not been waited for, so its id is still its own.
        assert_eq!(unsafe { libc::kill(self.pid, signal) }, 0);
    }

    /// The IDs that the child returned. Fails if it panicked, hung or was killed.
    #[track_caller]
    pub fn finish(mut self) -> Vec<Id> {
        let mut bytes = Vec::new();
        self.output.read_to_end(&mut bytes).unwrap();
        assert_eq!(self.wait(), 0, "the child panicked, hung or was killed");
        let ids = bytes.as_chunks().0.iter().map(|bytes| u64::from_ne_bytes(*bytes));
        ids.map(|id| id.try_into().unwrap()).collect()
    }

    fn wait(&mut self) -> libc::c_int {
        let mut status = -1;
        // SAFETY: `status` outlives the call.
        unsafe { libc::waitpid(std::mem::take(&mut self.pid), &raw mut status, 0) };
        status
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        if self.pid != 0 {
            self.signal(libc::SIGKILL);
            self.wait();
        }
    }
}

/// Runs `work` in a forked child, and fails if that panics, hangs or is killed.
#[track_caller]
pub fn in_child(work: impl FnOnce()) {
    let work = || {
        work();
        Vec::new()
    };
    Child::fork(work).finish();
}

/// Runs the calling test in a process of its own. A child that is forked while another test's thread
/// starts or ends can inherit a lock of `std`, and it would inherit that test's pipes and generators.
pub fn alone(test: impl FnOnce()) {
    if let Some(name) = std::thread::current().name().filter(|_| std::env::var("ALONE").is_err()) {
        let mut again = std::process::Command::new(std::env::current_exe().unwrap());
        let output = again
            .args(["--exact", name, "--nocapture", "--include-ignored"])
            .env("ALONE", "1")
            .output()
            .unwrap();
        let [stdout, stderr] =
            [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
        assert!(output.status.success() && stdout.contains("1 passed"), "{stdout}{stderr}");
    } else {
        test();
    }
}
