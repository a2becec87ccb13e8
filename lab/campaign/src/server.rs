//! What the processes of an arena share, and the worst that can happen to it.

use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use flakegen::Store;

use crate::backup::LinkedFolder;
use crate::daemons::{self, Daemon, Ensemble, Kind, Pair};
use crate::own_layout::OwnLayout;
use crate::proxy::Proxy;

/// The slow ones are side by side, since three run at once.
pub const SET_UPS: [&str; 12] = [
    "twins, no store",
    "folder",
    "folder, restored",
    "postgres",
    "mysql",
    "zookeeper",
    "redis",
    "redis pair",
    "etcd, 3 members",
    "postgres pair behind PgBouncer",
    "postgres pair, timeline hidden",
    "mysql pair",
];

pub enum SetUp {
    /// Processes of one host that have the same fixed worker ids.
    Twins(OwnLayout),
    Folder(tempfile::TempDir),
    RestoredFolder(LinkedFolder),
    Single(Server, Proxy),
    Pair(Box<Pair>, Option<Daemon>),
    Etcd(Ensemble),
}

impl SetUp {
    pub fn start(name: &str) -> Self {
        let pair = |kind| Box::new(Pair::start(kind));
        match name {
            "twins, no store" => Self::Twins(OwnLayout::new()),
            "folder" => Self::Folder(tempfile::tempdir().unwrap()),
            "folder, restored" => Self::RestoredFolder(LinkedFolder::new()),
            "postgres pair behind PgBouncer" => {
                let pair = pair(Kind::Postgres);
                let pooler = daemons::pgbouncer(pair.front.address.port());
                Self::Pair(pair, Some(pooler))
            }
            "postgres pair, timeline hidden" => {
                let mut pair = pair(Kind::Postgres);
                daemons::hide_timeline(pair.primary.port);
                pair.front.url = pair.front.url.replace("ids@", "hidden@");
                Self::Pair(pair, None)
            }
            "mysql pair" => Self::Pair(pair(Kind::MySql), None),
            "redis pair" => Self::Pair(pair(Kind::Redis), None),
            "etcd, 3 members" => Self::Etcd(Ensemble::etcd()),
            _ => {
                let server = Server::named(name);
                let proxy = Proxy::before(&server.url);
                Self::Single(server, proxy)
            }
        }
    }

    pub fn url(&self) -> Option<String> {
        let url = match self {
            Self::Twins(_) => return None,
            Self::Folder(folder) => return Some(format!("file:{}", folder.path().display())),
            Self::RestoredFolder(folder) => {
                return Some(format!("file:{}", folder.path().display()));
            }
            Self::Single(_, proxy) => proxy.url.clone(),
            Self::Pair(pair, None) => pair.front.url.clone(),
            Self::Pair(pair, Some(pooler)) => pair.kind.url(&[pooler.port]),
            Self::Etcd(ensemble) => ensemble.url.clone(),
        };
        Some(url + "?timeout=1s")
    }

    pub fn epoch_millis(&self) -> Option<u64> {
        if let Self::Twins(layout) = self { Some(layout.epoch_millis) } else { None }
    }

    /// Whether it fails over or is restored.
    pub fn loses_writes(&self) -> bool {
        matches!(self, Self::RestoredFolder(_) | Self::Pair(..) | Self::Etcd(_))
    }

    pub fn proxy(&self) -> Option<&Proxy> {
        match self {
            Self::Single(_, proxy) => Some(proxy),
            Self::Pair(pair, _) => Some(&pair.front),
            _ => None,
        }
    }

    pub fn freeze(&self, time: Duration) -> Option<&'static str> {
        if let Self::Etcd(ensemble) = self {
            let leader = &ensemble.members[ensemble.leader()];
            leader.signal(libc::SIGSTOP);
            std::thread::sleep(time);
            leader.signal(libc::SIGCONT);
        } else {
            self.proxy()?.faults().is_hanging = true;
            std::thread::sleep(time);
            self.proxy()?.faults().is_hanging = false;
        }
        Some("freezes")
    }

    /// `meanwhile` runs while a pair's writes no longer reach its replica.
    pub fn crash(&mut self, meanwhile: impl FnOnce()) -> Option<&'static str> {
        match self {
            Self::Twins(_) | Self::Folder(_) | Self::RestoredFolder(_) => None,
            Self::Single(server, _) => {
                server.crash_and_restart();
                Some("store crashes")
            }
            Self::Pair(pair, _) => {
                pair.cut_replication();
                meanwhile();
                let goes_back = fastrand::bool();
                if goes_back {
                    pair.fail_over_and_back()
                } else {
                    pair.fail_over()
                }
                pair.replace_replica();
                Some(if goes_back { "lossy fail-overs and back" } else { "lossy fail-overs" })
            }
            Self::Etcd(ensemble) => {
                let leader = ensemble.leader();
                ensemble.members[leader].kill();
                std::thread::sleep(Duration::from_secs(2));
                ensemble.members[leader].restart();
                Some("leaders killed")
            }
        }
    }
}

/// One that `scripts/with-stores` started.
pub struct Server {
    pub url: String,
    folder: PathBuf,
    /// Left running at the end, for the script to stop.
    restarted: Option<Child>,
}

impl Server {
    fn named(name: &str) -> Self {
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

    fn crash_and_restart(&mut self) {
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
