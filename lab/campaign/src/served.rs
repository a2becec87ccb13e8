//! A process of the campaign that takes its IDs from a `flakegen serve` of its own.

use std::io::{self, BufRead, BufReader, Write};
use std::net::TcpStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::Duration;

use flakegen::Id;

use crate::generating::{BATCH, Reporter, TTL};

/// Returns if the server is refused its start.
pub fn relay(namespace: &str, workers: u64) -> io::Result<()> {
    let mut command = Command::new(std::env::current_exe()?.with_file_name("flakegen"));
    command.args(["serve", "--listen", "127.0.0.1:0", "--namespace", namespace]);
    command
        .args(["--pool", &format!("0..{workers}"), "--ttl", &format!("{TTL:?}")])
        .stdout(Stdio::null())
        .stderr(Stdio::piped());
    let dies_with_us = || {
        // SAFETY: a plain system call.
        unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL) };
        Ok(())
    };
    // SAFETY: the closure neither allocates nor locks.
    let server = unsafe { command.pre_exec(dies_with_us) }.spawn();
    let mut server = server.expect("build the command with the feature \"full\" first");
    let lines = BufReader::new(server.stderr.take().unwrap()).lines().map_while(Result::ok);
    let mut lines = lines
        .inspect(|line| assert!(!line.contains("panicked") && !line.contains("Usage"), "{line}"));
    let Some(address) = lines.find_map(|line| Some(line.split_once("http://")?.1.to_owned()))
    else {
        return server.wait().map(drop);
    };
    // A full pipe would hold the server up, and a closed one does not.
    drop(lines);
    let mut reporter = Reporter::new(0);
    while server.try_wait()?.is_none() {
        let mut batch = fetch(&address).unwrap_or_default().into_iter();
        reporter.batch(BATCH, || batch.next());
        std::thread::sleep(Duration::from_millis(1));
    }
    Ok(())
}

/// Empty if the server refuses.
fn fetch(address: &str) -> io::Result<Vec<Id>> {
    let mut socket = TcpStream::connect(address)?;
    socket.write_all(format!("GET /ids?n={BATCH} HTTP/1.0\r\n\r\n").as_bytes())?;
    let answer = io::read_to_string(socket)?;
    let list = answer.split_once(r#"{"ids":"#).unwrap_or_default().1;
    Ok(list.split('"').skip(1).step_by(2).map(|id| id.parse().unwrap()).collect())
}
