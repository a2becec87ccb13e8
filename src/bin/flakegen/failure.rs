//! How the command ends when something goes wrong.

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use flakegen::{ErrorKind, Event, Level};

pub type Outcome = Result<(), Failure>;

pub enum Failure {
    WrongCall(String),
    Failed(String),
    /// Bad lines, each of which has had its message.
    Reported,
    /// The reader has had enough, as `head` does.
    PipeClosed,
}

impl Failure {
    pub fn report(self) -> ExitCode {
        if let Self::WrongCall(message) | Self::Failed(message) = &self {
            complain(message);
        }
        ExitCode::from(match self {
            Self::PipeClosed => 0,
            Self::Failed(_) | Self::Reported => 1,
            Self::WrongCall(_) => 2,
        })
    }
}

/// Unlike `eprintln!`, this does not panic when standard error is closed.
pub fn complain(message: impl Display) {
    io::stderr().write_all(format!("error: {message}\n").as_bytes()).ok();
}

pub fn warn(message: impl Display) {
    io::stderr().write_all(format!("warning: {message}\n").as_bytes()).ok();
}

/// Shows the library's warnings from now on, such as what a long wait is for.
pub fn show_warnings() {
    let show = |event: &Event<'_>| match event.level() {
        Level::Error => complain(event),
        Level::Warn => warn(event),
        Level::Info | Level::Debug => {}
    };
    flakegen::on_event(show).ok();
}

impl From<flakegen::Error> for Failure {
    fn from(error: flakegen::Error) -> Self {
        match error.kind() {
            ErrorKind::InvalidConfig => Self::WrongCall(error.to_string()),
            _ => Self::Failed(error.to_string()),
        }
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::BrokenPipe => Self::PipeClosed,
            _ => Self::Failed(format!("cannot write the output: {error}")),
        }
    }
}
