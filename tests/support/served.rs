//! A `flakegen serve` of a test's own, and a client for it.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};

pub struct Served {
    pub child: Child,
    pub address: String,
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
    pub fn start(options: &str) -> Self {
        let mut command = flakegen(&format!("serve --listen 127.0.0.1:0 {options}"));
        let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
        let mut lines = lines.inspect(|line| eprintln!("{line}"));
        let address = lines.find_map(|line| Some(line.split_once("http://")?.1.to_owned()));
        Self { child, address: address.unwrap() }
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
