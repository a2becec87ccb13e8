//! The command, run as a user runs it.

mod dates;
mod decode;
mod forms;
mod generate;
mod settings;
mod stores;
mod tables;

use std::io::Write;
use std::process::{Command, Stdio};

struct Run {
    code: i32,
    out: String,
    err: String,
}

/// The command with `line` split at spaces, and none of the caller's settings.
fn command(line: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_flakegen"));
    command.args(line.split_whitespace()).env_remove("FLAKEGEN_STORE").env_remove("FLAKEGEN_KEY");
    command.env_remove("FLAKEGEN_NAMESPACE");
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

fn finish(command: &mut Command, input: &[u8]) -> Run {
    let mut child = command.spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    let output = std::thread::scope(|scope| {
        scope.spawn(move || stdin.write_all(input));
        child.wait_with_output().unwrap()
    });
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Run { code: output.status.code().unwrap(), out: text(output.stdout), err: text(output.stderr) }
}

fn run(line: &str) -> Run {
    finish(&mut command(line), b"")
}

impl Run {
    #[track_caller]
    fn ok(self) -> String {
        assert_eq!((self.code, self.err.as_str()), (0, ""));
        self.out
    }

    #[track_caller]
    fn fails(&self, code: i32, words: &str) {
        assert_eq!(self.code, code, "{}", self.err);
        assert!(self.err.contains(words), "{words:?} is not in: {}", self.err);
    }
}
