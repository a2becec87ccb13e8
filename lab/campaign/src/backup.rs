//! Backups that are taken while the processes run, and restored under them a little later.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::daemons::{Ensemble, Kind, Pair, folder, run, try_run, wait_until};
use crate::server::SetUp;

impl SetUp {
    /// `None` where no restore is made.
    pub fn back_up(&self) -> Option<TempDir> {
        let backup = self.loses_writes().then(folder)?;
        let dump = backup.path().join("dump").display().to_string();
        match self {
            Self::RestoredFolder(store) => copy_files(&store.path(), dump.as_ref()),
            Self::Pair(pair, _) => {
                let server = format!("-h 127.0.0.1 -p {} -U ids", pair.primary.port);
                let line = match pair.kind {
                    Kind::Postgres => format!("pg_dump --clean {server} postgres -f"),
                    Kind::MySql => {
                        format!("mariadb-dump {} --single-transaction ids -r", login(pair))
                    }
                    // Redis shows no trace of an older file, so that can repeat IDs.
                    Kind::Redis => return None,
                };
                run(&line, &[&dump]);
            }
            Self::Etcd(ensemble) => {
                let port = ensemble.members[ensemble.leader()].port;
                run(&format!("etcdctl --endpoints 127.0.0.1:{port} snapshot save"), &[&dump]);
            }
            _ => return None,
        }
        Some(backup)
    }

    /// `wait` lets paused processes go on.
    pub fn restore(&mut self, backup: &TempDir, wait: impl FnMut()) {
        let dump = backup.path().join("dump");
        match self {
            Self::RestoredFolder(store) => store.replace_with(&dump, wait),
            Self::Pair(pair, _) => load_dump(pair, &dump.display().to_string()),
            Self::Etcd(ensemble) => load_snapshot(ensemble, &dump.display().to_string()),
            _ => unreachable!("it has no backup"),
        }
    }
}

fn login(pair: &Pair) -> String {
    format!("--no-defaults -h 127.0.0.1 -P {} -u root", pair.primary.port)
}

/// Clients are kept out meanwhile. A request that was under way can still make a dropped table
/// anew, and the load then starts over.
fn load_dump(pair: &Pair, dump: &str) {
    let port = pair.primary.port;
    let line = match pair.kind {
        Kind::Postgres => {
            format!("psql -Xq1 -v ON_ERROR_STOP=1 -h 127.0.0.1 -p {port} -U ids postgres <{dump}")
        }
        _ => format!("mariadb {} ids <{dump}", login(pair)),
    };
    pair.front.faults().is_down = true;
    wait_until(|| try_run("sh -c", &[&line]).is_ok());
    pair.front.faults().is_down = false;
}

/// Into a new cluster, as etcd's manual has it.
fn load_snapshot(ensemble: &mut Ensemble, snapshot: &str) {
    ensemble.members.iter_mut().for_each(|member| member.kill());
    let token = fastrand::u64(..);
    for (index, member) in ensemble.members.iter_mut().enumerate() {
        let data = member.folder.path().join("data");
        fs::remove_dir_all(&data).unwrap();
        let peers = &member.line[member.line.find("--initial-advertise-peer-urls").unwrap()..];
        let options = format!("--name m{index} {peers} --initial-cluster-token {token}");
        let line = format!("etcdctl snapshot restore {snapshot} {options} --data-dir");
        run(&line, &[data.to_str().unwrap()]);
    }
    ensemble.members.iter_mut().for_each(|member| member.restart());
    ensemble.leader();
}

/// A folder behind a symbolic link, so that a copy can take its place in one step.
pub struct LinkedFolder {
    parent: TempDir,
    /// Those of the folders that were replaced. A client that still waits for one never gets it.
    old_locks: Vec<File>,
}

impl LinkedFolder {
    pub fn new() -> Self {
        let store = Self { parent: folder(), old_locks: Vec::new() };
        store.link_to(&store.new_folder());
        store
    }

    pub fn path(&self) -> PathBuf {
        self.parent.path().join("ids")
    }

    fn new_folder(&self) -> PathBuf {
        tempfile::tempdir_in(&self.parent).unwrap().keep()
    }

    fn link_to(&self, folder: &Path) {
        let draft = self.parent.path().join("link");
        std::os::unix::fs::symlink(folder, &draft).unwrap();
        fs::rename(draft, self.path()).unwrap();
    }

    /// Takes the locks first, which keeps clients out as closing a server's port does.
    fn replace_with(&mut self, backup: &Path, mut wait: impl FnMut()) {
        let copy = self.new_folder();
        copy_files(backup, &copy);
        let paths = fs::read_dir(self.path()).unwrap().map(|entry| entry.unwrap().path());
        for path in paths.filter(|path| path.extension().is_some_and(|it| it == "lock")) {
            let lock = File::open(path).unwrap();
            while lock.try_lock().is_err() {
                wait();
            }
            self.old_locks.push(lock);
        }
        self.link_to(&copy);
    }
}

fn copy_files(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        // A draft can be renamed at any moment.
        if entry.path().extension().is_none_or(|it| it != "new") {
            fs::copy(entry.path(), to.join(entry.file_name())).unwrap();
        }
    }
}
