//! Crashes and restarts a server that `scripts/with-stores` started.

use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use flakegen::Store;

pub struct Server {
    pub url: String,
    folder: PathBuf,
    /// Left running at the end, for the script to stop.
    restarted: Option<Child>,
}

impl Server {
    pub fn named(name: &str) -> Self {
        let variable = |name: &str| {
            std::env::var(format!("FLAKEGEN_TEST_{name}"))
                .expect("run this under scripts/with-stores")
        };
        Self {
            url: variable(&name.to_uppercase()),
            folder: PathBuf::from(variable("DIR")).join(name),
            restarted: None,
        }
    }

    pub fn crash_and_restart(&mut self) {
        let pid = std::fs::read_to_string(self.folder.join("pid")).unwrap();
        crate::signal(pid.trim().parse().unwrap(), libc::SIGKILL);
        self.restarted.take().map(|mut killed| killed.wait());
        let started = Instant::now();
        loop {
            assert!(
                started.elapsed().as_secs() < 120,
                "{} did not come back",
                self.folder.display()
            );
            // PostgreSQL refuses to start until the old server's backends have gone.
            self.restarted.take_if(|attempt| attempt.try_wait().unwrap().is_some());
            let quiet =
                || Command::new(self.folder.join("run")).stdin(Stdio::null()).spawn().unwrap();
            let attempt = self.restarted.get_or_insert_with(quiet);
            std::thread::sleep(Duration::from_millis(200));
            if Store::open(&self.url).is_ok() && attempt.try_wait().unwrap().is_none() {
                return;
            }
        }
    }
}
