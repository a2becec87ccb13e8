//! Servers of a test's own, on loopback: replicated pairs that can fail over, and ensembles.
//! `scripts/with-stores` installs their programs.

use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::sync::atomic::{AtomicU16, Ordering::Relaxed};
use std::time::{Duration, Instant};

use tempfile::TempDir;

use crate::proxy::Proxy;

/// Below the range that the system gives to clients, so that none takes it before the server does.
pub fn free_port() -> u16 {
    static NEXT: AtomicU16 = AtomicU16::new(0);
    let first = 12_000 + (std::process::id() % 20) as u16 * 1_000;
    let ports = std::iter::repeat_with(|| first + NEXT.fetch_add(1, Relaxed) % 1_000);
    ports.take(1_000).find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok()).unwrap()
}

#[track_caller]
pub fn wait_until(mut is_so: impl FnMut() -> bool) {
    let started = Instant::now();
    while !is_so() {
        assert!(started.elapsed().as_secs() < 90, "a server did not get there");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// What a client printed, or how it failed. `line` is split at spaces, and `last` is not.
pub fn try_run(line: &str, last: &[&str]) -> Result<String, Output> {
    let output = command(line).args(last).output().unwrap();
    match output.status.success() {
        true => Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned()),
        false => Err(output),
    }
}

#[track_caller]
pub fn run(line: &str, last: &[&str]) -> String {
    try_run(line, last).unwrap_or_else(|output| panic!("{line} {last:?} failed: {output:?}"))
}

fn command(line: &str) -> Command {
    let mut words = line.split_whitespace();
    let mut command = Command::new(words.next().unwrap());
    command.args(words).current_dir("/").stdin(Stdio::null());
    command
}

/// A folder that PostgreSQL's user may use too.
pub fn folder() -> TempDir {
    let parent = std::env::var("FLAKEGEN_TEST_DIR").expect("run this under scripts/with-stores");
    let folder = tempfile::tempdir_in(parent).unwrap();
    run("chmod 777", &[folder.path().to_str().unwrap()]);
    folder
}

/// PostgreSQL and PgBouncer refuse to run as root.
pub fn as_postgres() -> &'static str {
    if run("id -u", &[]) == "0" {
        "setpriv --reuid=postgres --regid=postgres --init-groups"
    } else {
        ""
    }
}

pub struct Daemon {
    pub port: u16,
    pub folder: TempDir,
    pub line: String,
    child: Option<Child>,
}

impl Daemon {
    pub fn start(folder: TempDir, port: u16, line: String) -> Self {
        let mut daemon = Self { port, folder, line, child: None };
        daemon.restart();
        daemon
    }

    /// Returns once it listens, which may be before it serves.
    pub fn restart(&mut self) {
        self.kill();
        let log = || {
            std::fs::File::options()
                .append(true)
                .create(true)
                .open(self.folder.path().join("log"))
                .unwrap()
        };
        let mut command = command(&self.line);
        let child = self
            .child
            .insert(command.current_dir(&self.folder).stdout(log()).stderr(log()).spawn().unwrap());
        wait_until(|| {
            let log = || std::fs::read_to_string(self.folder.path().join("log")).unwrap();
            assert!(child.try_wait().unwrap().is_none(), "{} ended:\n{}", self.line, log());
            TcpStream::connect(("127.0.0.1", self.port)).is_ok()
        });
    }

    pub fn signal(&self, signal: i32) {
        if let Some(child) = &self.child {
            // SAFETY: a plain system call, on a child that has not been waited for.
            unsafe { libc::kill(child.id() as i32, signal) };
        }
    }

    /// With no chance to save or send anything. PostgreSQL needs the signal that ends its children too.
    pub fn kill(&mut self) {
        self.signal(if self.line.contains("postgres -D") { libc::SIGQUIT } else { libc::SIGKILL });
        self.signal(libc::SIGCONT);
        self.child.take().map(|mut child| child.wait());
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.kill();
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Postgres,
    MySql,
    Redis,
}

impl Kind {
    /// A durable server with no password. `options` go on its command line.
    pub fn start(self, options: &str) -> Daemon {
        let folder = folder();
        if self == Self::Postgres {
            run(
                &format!("{} initdb -U ids -A trust -E UTF8 --no-sync -D", as_postgres()),
                &[&data(folder.path())],
            );
        }
        let daemon = self.start_in(folder, options);
        if self == Self::MySql {
            self.ask(daemon.port, "CREATE DATABASE ids");
        }
        daemon
    }

    fn start_in(self, folder: TempDir, options: &str) -> Daemon {
        let (port, data) = (free_port(), data(folder.path()));
        let line = match self {
            Self::Postgres => {
                format!("{} postgres -D {data} -h 127.0.0.1 -p {port} -k {data}", as_postgres())
            }
            Self::MySql => {
                // A server that starts deletes every temporary table in its tmpdir, whoever made it.
                let common = format!(
                    "--no-defaults --user={} --datadir={data} --tmpdir={} --innodb-log-file-size=4M",
                    run("id -un", &[]),
                    folder.path().display()
                );
                run(
                    &format!(
                        "mariadb-install-db {common} --skip-test-db --auth-root-authentication-method=normal"
                    ),
                    &[],
                );
                format!(
                    "mariadbd {common} --socket={data}/socket --bind-address=127.0.0.1 --port={port} --skip-name-resolve \
                     --max-connect-errors=1000000 --server-id={port} --log-bin=log --log-slave-updates --sync-binlog=1"
                )
            }
            Self::Redis => format!(
                "redis-server --bind 127.0.0.1 --port {port} --appendonly yes --appendfsync always --repl-diskless-sync-delay 0"
            ),
        };
        let daemon = Daemon::start(folder, port, format!("{line} {options}"));
        self.wait_for(port);
        daemon
    }

    pub fn wait_for(self, port: u16) {
        let probe = if self == Self::Redis { "ECHO 1" } else { "SELECT 1" };
        wait_until(|| self.try_ask(port, probe).as_deref() == Ok("1"));
    }

    pub fn url(self, ports: &[u16]) -> String {
        let hosts = hosts(ports);
        match self {
            Self::Postgres => format!("postgres://ids@{hosts}/postgres"),
            Self::MySql => format!("mysql://root@{hosts}/ids"),
            Self::Redis => format!("redis://{hosts}"),
        }
    }

    pub fn try_ask(self, port: u16, request: &str) -> Result<String, Output> {
        match self {
            Self::Postgres => try_run(
                &format!("psql -XqAt -h 127.0.0.1 -p {port} -U ids postgres -c"),
                &[request],
            ),
            Self::MySql => try_run(
                &format!("mariadb --no-defaults -N -h 127.0.0.1 -P {port} -u root -e"),
                &[request],
            ),
            Self::Redis => try_run(&format!("redis-cli -p {port} {request}"), &[]),
        }
    }

    #[track_caller]
    pub fn ask(self, port: u16, request: &str) -> String {
        self.try_ask(port, request).unwrap_or_else(|output| panic!("{request} failed: {output:?}"))
    }
}

fn data(folder: &Path) -> String {
    folder.join("data").display().to_string()
}

pub fn hosts(ports: &[u16]) -> String {
    ports.iter().map(|port| format!("127.0.0.1:{port}")).collect::<Vec<_>>().join(",")
}

/// A primary and a replica that follows it asynchronously.
pub struct Pair {
    pub kind: Kind,
    pub primary: Daemon,
    pub replica: Daemon,
    /// What clients connect to. It moves in a fail-over.
    pub front: Proxy,
    replication: Proxy,
}

impl Pair {
    pub fn start(kind: Kind) -> Self {
        let primary = kind.start("");
        let (replica, replication) = Self::follow(kind, &primary);
        Self {
            kind,
            front: Proxy::before(&kind.url(&[primary.port])),
            primary,
            replica,
            replication,
        }
    }

    fn follow(kind: Kind, primary: &Daemon) -> (Daemon, Proxy) {
        let replication = Proxy::before(&kind.url(&[primary.port]));
        let (port, folder) = (replication.address.port(), folder());
        let replica = match kind {
            Kind::Postgres => {
                let backup = format!(
                    "{} pg_basebackup -R -N -c fast -U ids -h 127.0.0.1 -p {port} -D",
                    as_postgres()
                );
                run(&backup, &[&data(folder.path())]);
                kind.start_in(folder, "")
            }
            Kind::MySql => {
                let replica = kind.start_in(folder, "");
                let follow = format!(
                    "SET GLOBAL read_only = 1; CHANGE MASTER TO MASTER_HOST = '127.0.0.1', MASTER_PORT = {port},
                     MASTER_USER = 'root', MASTER_USE_GTID = slave_pos; START SLAVE"
                );
                kind.ask(replica.port, &follow);
                replica
            }
            Kind::Redis => kind.start_in(folder, &format!("--replicaof 127.0.0.1 {port}")),
        };
        (replica, replication)
    }

    /// Returns once the replica has all that the primary had at the call.
    pub fn catch_up(&self) {
        let (primary, replica) = (|text| self.kind.ask(self.primary.port, text), self.replica.port);
        let question = match self.kind {
            Kind::Postgres => format!(
                "SELECT (pg_last_wal_replay_lsn() >= '{}')::int",
                primary("SELECT pg_current_wal_lsn()")
            ),
            Kind::MySql => {
                format!("SELECT MASTER_GTID_WAIT('{}', 1) = 0", primary("SELECT @@gtid_binlog_pos"))
            }
            Kind::Redis => {
                let key = format!("mark{}", primary("INCR marks"));
                self.kind.ask(self.primary.port, &format!("SET {key} 1"));
                format!("GET {key}")
            }
        };
        wait_until(|| self.kind.ask(replica, &question) == "1");
    }

    /// The replica gets everything so far, and nothing after.
    pub fn cut_replication(&self) {
        self.catch_up();
        self.replication.faults().is_hanging = true;
    }

    /// Kills the primary and promotes the replica. The two fields trade places.
    pub fn fail_over(&mut self) {
        // First, or PostgreSQL's end waits a minute for a login that the hanging proxy has swallowed.
        self.replication.faults().is_down = true;
        self.primary.kill();
        let promotion = match self.kind {
            Kind::Postgres => "SELECT pg_promote()",
            Kind::MySql => "STOP SLAVE; RESET SLAVE ALL; SET GLOBAL read_only = 0",
            Kind::Redis => "REPLICAOF NO ONE",
        };
        self.kind.ask(self.replica.port, promotion);
        std::mem::swap(&mut self.primary, &mut self.replica);
        self.front.faults().upstream_port = self.primary.port;
    }

    /// Fails over and then back, to a primary with the first one's id, with no client there to see it.
    pub fn fail_over_and_back(&mut self) {
        let (kind, [first, second]) = (self.kind, [self.primary.port, self.replica.port]);
        self.front.faults().is_down = true;
        if kind == Kind::Redis {
            // As Sentinel does it, with no restart.
            self.replication.faults().is_down = true;
            kind.ask(second, "REPLICAOF NO ONE");
            kind.ask(first, &format!("REPLICAOF 127.0.0.1 {second}"));
            wait_until(|| kind.ask(first, "INFO replication").contains("master_link_status:up"));
            kind.ask(first, "REPLICAOF NO ONE");
        } else {
            let id = kind.try_ask(first, "SELECT @@server_id");
            self.fail_over();
            self.replace_replica();
            self.catch_up();
            self.fail_over();
            id.ok().map(|id| kind.ask(self.primary.port, &format!("SET GLOBAL server_id = {id}")));
        }
        self.front.faults().is_down = false;
    }

    /// After a fail-over, for the next one.
    pub fn replace_replica(&mut self) {
        (self.replica, self.replication) = Self::follow(self.kind, &self.primary);
    }
}

/// Makes a role `hidden` that may not see PostgreSQL's timeline, as on Aurora.
pub fn hide_timeline(port: u16) {
    let rights = "CREATE ROLE hidden LOGIN; GRANT ALL ON SCHEMA public TO hidden;
        REVOKE EXECUTE ON FUNCTION pg_current_wal_lsn FROM PUBLIC";
    Kind::Postgres.ask(port, rights);
}

/// In transaction mode, with so few server connections that clients share them. Its waits are cut
/// from 15 s, as the tests' ttls are.
pub fn pgbouncer(server_port: u16) -> Daemon {
    let (folder, port) = (folder(), free_port());
    let path = |name: &str| -> PathBuf { folder.path().join(name) };
    let settings = format!(
        "[databases]\npostgres = host=127.0.0.1 port={server_port}\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\n\
         unix_socket_dir =\nauth_type = trust\nauth_file = {}\npool_mode = transaction\ndefault_pool_size = 2\n\
         server_login_retry = 0.2\nserver_connect_timeout = 1\n",
        path("users").display()
    );
    std::fs::write(path("users"), "\"ids\" \"\"\n").unwrap();
    std::fs::write(path("settings"), settings).unwrap();
    Daemon::start(folder, port, format!("{} pgbouncer settings", as_postgres()))
}

/// Three members that elect a leader.
pub struct Ensemble {
    pub url: String,
    pub members: Vec<Daemon>,
}

impl Ensemble {
    pub fn etcd() -> Self {
        let [ports, peers] = [(); 2].map(|()| [(); 3].map(|()| free_port()));
        let cluster = [0, 1, 2].map(|n| format!("m{n}=http://127.0.0.1:{}", peers[n])).join(",");
        let member = |n: usize| {
            let [client, peer] =
                [ports[n], peers[n]].map(|port| format!("http://127.0.0.1:{port}"));
            let line = format!(
                "etcd --name m{n} --data-dir data --listen-client-urls {client} --advertise-client-urls {client} \
                 --listen-peer-urls {peer} --initial-advertise-peer-urls {peer} --initial-cluster {cluster}"
            );
            Daemon::start(folder(), ports[n], line)
        };
        Self::ready(format!("etcd://{}", hosts(&ports)), (0..3).map(member).collect())
    }

    pub fn zookeeper() -> Self {
        let ports = [(); 3].map(|()| free_port());
        let servers = [1, 2, 3]
            .map(|id| format!("server.{id}=127.0.0.1:{}:{}\n", free_port(), free_port()))
            .concat();
        let member = |n: usize| {
            let (folder, port) = (folder(), ports[n]);
            let settings = format!(
                "dataDir={}\nclientPortAddress=127.0.0.1\nclientPort={port}\nadmin.enableServer=false\nmaxClientCnxns=0\n\
                 tickTime=1000\ninitLimit=20\nsyncLimit=5\n{servers}",
                folder.path().display()
            );
            std::fs::write(folder.path().join("zoo.cfg"), settings).unwrap();
            std::fs::write(folder.path().join("myid"), (n + 1).to_string()).unwrap();
            let line = "java -Xmx128m -XX:TieredStopAtLevel=1 -cp /usr/share/java/zookeeper.jar \
                        org.apache.zookeeper.server.quorum.QuorumPeerMain zoo.cfg";
            Daemon::start(folder, port, line.to_owned())
        };
        Self::ready(format!("zk://{}", hosts(&ports)), (0..3).map(member).collect())
    }

    fn ready(url: String, members: Vec<Daemon>) -> Self {
        let ensemble = Self { url, members };
        ensemble.leader();
        ensemble
    }

    /// Waits until every member serves, and returns the index of their leader.
    pub fn leader(&self) -> usize {
        let leads = |Daemon { port, .. }: &Daemon| match self.url.starts_with("etcd") {
            true => try_run(
                &format!("timeout 1 etcdctl --endpoints 127.0.0.1:{port} endpoint status"),
                &[],
            )
            .ok()
            .map(|status| status.contains(", true,")),
            false => try_run(
                "timeout 1 bash -c",
                &[&format!("exec 3<>/dev/tcp/127.0.0.1/{port}; echo srvr >&3; cat <&3")],
            )
            .ok()
            .and_then(|status| Some(status.split_once("Mode: ")?.1.starts_with("leader"))),
        };
        let mut roles = Vec::new();
        wait_until(|| {
            roles = self.members.iter().filter_map(leads).collect();
            roles.len() == 3 && roles.iter().filter(|&&leads| leads).count() == 1
        });
        roles.iter().position(|&leads| leads).unwrap()
    }
}
