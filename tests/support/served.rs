//! A `flakegen serve` of a test's own, and a client for it.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, mpsc};
use std::time::Duration;

pub struct Served {
    pub child: Child,
    pub address: String,
    /// The lines of its log that no test has passed over yet.
    log: Mutex<mpsc::Receiver<String>>,
}

pub struct Answer {
    pub status: u16,
    /// In lower case.
    pub head: String,
    pub body: String,
}

pub fn flakegen(line: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_flakegen"));
    command.args(line.split(' ')).env_remove("FLAKEGEN_STORE").env_remove("FLAKEGEN_NAMESPACE");
    command
}

impl Served {
    /// Returns once it is ready.
    pub fn start(options: &str) -> Self {
        Self::spawn(&mut Self::command(options), "http://")
    }

    pub fn command(options: &str) -> Command {
        flakegen(&format!("serve --listen 127.0.0.1:0 {options}"))
    }

    /// Returns once it has logged its address after the text `before`.
    pub fn spawn(command: &mut Command, before: &str) -> Self {
        let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(child.stderr.take().unwrap()).lines().map_while(Result::ok);
        let (sender, log) = mpsc::channel();
        let lines = lines.inspect(|line| eprintln!("{line}"));
        std::thread::spawn(move || lines.for_each(|line| _ = sender.send(line)));
        let mut served = Self { child, address: String::new(), log: log.into() };
        served.address = served.wait_for_line(before).split_once(before).unwrap().1.to_owned();
        served
    }

    /// The next line of its log that holds `text`.
    pub fn wait_for_line(&self, text: &str) -> String {
        let log = self.log.lock().unwrap();
        let mut lines = std::iter::from_fn(|| log.recv_timeout(Duration::from_secs(120)).ok());
        lines.find(|line| line.contains(text)).unwrap_or_else(|| panic!("never logged: {text}"))
    }

    pub fn signal(&self, signal: i32) {
        // SAFETY: a plain system call, on a child that has not been waited for.
        unsafe { libc::kill(self.child.id() as i32, signal) };
    }

    pub fn post(&self, path: &str, kind: &str, body: &str) -> Answer {
        let mut socket = TcpStream::connect(&self.address).unwrap();
        let head = format!("content-type: {kind}\r\ncontent-length: {}", body.len());
        socket
            .write_all(format!("POST {path} HTTP/1.0\r\n{head}\r\n\r\n{body}").as_bytes())
            .unwrap();
        Answer::read(socket).unwrap()
    }

    pub fn get(&self, path: &str) -> Answer {
        self.ask(&format!("GET {path}"), "").unwrap()
    }

    pub fn ask(&self, line: &str, headers: &str) -> io::Result<Answer> {
        let mut socket = TcpStream::connect(&self.address)?;
        let request = format!("{line} HTTP/1.1\r\nhost: ids\r\nconnection: close\r\n{headers}\r\n");
        socket.write_all(request.as_bytes())?;
        Answer::read(socket)
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

impl Answer {
    pub fn read(mut socket: TcpStream) -> io::Result<Self> {
        let mut text = String::new();
        socket.read_to_string(&mut text)?;
        let (head, body) = text.split_once("\r\n\r\n").ok_or(io::ErrorKind::UnexpectedEof)?;
        let (status, head) = (head[9..12].parse().unwrap(), head.to_ascii_lowercase());
        assert!(head.contains("cache-control: no-store"), "{head}");
        Ok(Self { status, head, body: body.to_owned() })
    }

    pub fn json(&self) -> serde_json::Value {
        self.body.parse().unwrap()
    }

    /// The strings under `key`.
    pub fn list(&self, key: &str) -> Vec<u64> {
        let number = |text: &serde_json::Value| text.as_str().unwrap().parse().unwrap();
        self.json()[key].as_array().unwrap().iter().map(number).collect()
    }
}
