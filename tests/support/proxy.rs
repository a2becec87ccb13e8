//! A TCP proxy on loopback that can go down, hang, delay, lose replies and change its server.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

#[derive(Default)]
pub struct Faults {
    /// Connections are closed at once.
    pub is_down: bool,
    /// Bytes vanish, and connections stay open.
    pub is_hanging: bool,
    /// Added to each round trip.
    pub delay: Duration,
    /// The next request that holds this text reaches the server, and its connection then breaks
    /// instead of bringing the reply.
    pub lose_reply_to: Option<&'static str>,
    /// The connections made so far lose their bytes for good, while new ones work.
    pub silent_connections: u64,
    /// Where new connections go.
    pub upstream_port: u16,
    pub lost_replies: u64,
    pub round_trips: u64,
    pub connections: u64,
    is_dropped: bool,
}

pub struct Proxy {
    /// The store's URL, pointing at the proxy.
    pub url: String,
    pub address: SocketAddr,
    faults: Arc<Mutex<Faults>>,
}

#[derive(Default)]
struct Link {
    number: u64,
    /// The server's next bytes are MySQL's greeting.
    awaits_greeting: bool,
    awaits_reply: bool,
    loses_reply: bool,
}

impl Proxy {
    pub fn before(url: &str) -> Self {
        let server = url
            .split(['@', '/', '?'])
            .find(|part| part.starts_with("127.0.0.1:"))
            .expect("not on loopback");
        let upstream: SocketAddr = server.parse().unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let proxy = Self {
            url: url.replace(server, &address.to_string()),
            address,
            faults: Arc::default(),
        };
        proxy.faults().upstream_port = upstream.port();
        let (faults, awaits_greeting) = (Arc::clone(&proxy.faults), url.starts_with("mysql"));
        std::thread::spawn(move || {
            for client in
                listener.incoming().flatten().take_while(|_| !faults.lock().unwrap().is_dropped)
            {
                let port = faults.lock().unwrap().upstream_port;
                let Ok(server) = TcpStream::connect((upstream.ip(), port)) else { continue };
                faults.lock().unwrap().connections += 1;
                let number = faults.lock().unwrap().connections;
                let link =
                    Arc::new(Mutex::new(Link { number, awaits_greeting, ..Link::default() }));
                for (from, to, is_request) in [(&client, &server, true), (&server, &client, false)]
                {
                    let (from, to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                    let (faults, link) = (Arc::clone(&faults), Arc::clone(&link));
                    std::thread::spawn(move || pump(from, to, is_request, &faults, &link));
                }
            }
        });
        proxy
    }

    pub fn faults(&self) -> MutexGuard<'_, Faults> {
        self.faults.lock().unwrap()
    }
}

fn pump(
    mut from: TcpStream,
    mut to: TcpStream,
    is_request: bool,
    faults: &Mutex<Faults>,
    link: &Mutex<Link>,
) {
    to.set_nodelay(true).ok();
    let mut buffer = vec![0; 1 << 16];
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        let bytes = &mut buffer[..length];
        let (mut faults, mut link) = (faults.lock().unwrap(), link.lock().unwrap());
        if !is_request && std::mem::take(&mut link.awaits_greeting) {
            withdraw_tls(bytes);
        }
        if faults.is_down {
            break;
        } else if faults.is_hanging || link.number <= faults.silent_connections {
            continue;
        } else if is_request {
            let is_in_request =
                |text: &mut &str| bytes.windows(text.len()).any(|part| part == text.as_bytes());
            link.loses_reply |= faults.lose_reply_to.take_if(is_in_request).is_some();
        } else if link.loses_reply {
            faults.lost_replies += 1;
            break;
        }
        let starts_trip = !std::mem::replace(&mut link.awaits_reply, is_request) && is_request;
        faults.round_trips += u64::from(starts_trip);
        let delay = if starts_trip { faults.delay } else { Duration::ZERO };
        drop((faults, link));
        std::thread::sleep(delay);
        if to.write_all(bytes).is_err() {
            break;
        }
    }
    to.shutdown(Shutdown::Both).ok();
    from.shutdown(Shutdown::Both).ok();
}

/// Clears the offer of TLS in MySQL's greeting, since the proxy has to read the requests.
fn withdraw_tls(greeting: &mut [u8]) {
    // After the version's closing zero come an id, a salt, a filler and then the capabilities.
    if let [_, _, _, _, 10, rest @ ..] = greeting
        && let Some(end) = rest.iter().position(|&byte| byte == 0)
    {
        rest[end + 15] &= !0x08;
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.faults().is_dropped = true;
        TcpStream::connect(self.address).ok();
    }
}
