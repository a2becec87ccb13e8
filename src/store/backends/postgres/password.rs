//! libpq's password file.

use std::path::Path;

use tokio_postgres::Config;
use tokio_postgres::config::Host;

use crate::store::backends::paths;

/// The first line of `host:port:database:user:password` that matches, where `*` matches anything.
pub(super) fn find(file: &Path, config: &Config) -> Option<String> {
    let text = String::from_utf8(paths::read_up_to(file, 1).ok()?).ok()?;
    // A socket goes by its folder, and psql's own default folder by `localhost`.
    let hosts = match config.get_hosts().first()? {
        Host::Tcp(host) => [host.as_str(); 2],
        #[cfg(unix)]
        Host::Unix(folder) => [folder.to_str()?, "localhost"],
    };
    let user = config.get_user().map(str::to_owned).or_else(|| whoami::username().ok())?;
    let port = config.get_ports().first()?.to_string();
    hosts.into_iter().find_map(|host| {
        let wanted = [host, &port, config.get_dbname().unwrap_or(&user), &user];
        text.trim_start_matches('\u{feff}').lines().find_map(|line| {
            // A line cannot hold these two, so they stand in for what is escaped.
            let line = line.replace(r"\\", "\n").replace(r"\:", "\0");
            let mut fields =
                line.splitn(5, ':').map(|field| field.replace('\n', r"\").replace('\0', ":"));
            let matches =
                |wanted: &&str| fields.next().is_some_and(|field| field == "*" || field == *wanted);
            wanted.iter().all(matches).then(|| fields.next())?
        })
    })
}
