//! IDs for other languages: the server against a constant answer, and our SQL against Instagram's.

use std::convert::Infallible;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::Instant;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;

use crate::harness::{interleave, median, on_threads};

/// The scheme that Instagram describes: the time, a shard's number, and a sequence modulo 1,024.
const INSTAGRAM: &str = "CREATE SEQUENCE counts;
    CREATE FUNCTION instagram(OUT id bigint) LANGUAGE plpgsql AS $$
    DECLARE count bigint; millis bigint;
    BEGIN
        SELECT nextval('counts') % 1024 INTO count;
        SELECT floor(extract(epoch FROM clock_timestamp()) * 1000) INTO millis;
        id := ((millis - 1314220021721) << 23) | (5 << 10) | count;
    END $$";

pub fn report(soak_seconds: u64) {
    let folder = tempfile::tempdir().unwrap();
    let store = format!("--store=file:{}", folder.path().display());
    output(flakegen().args(["segment", "create", "n", &store]));
    let mut server = flakegen();
    let mut server = server
        .args(["serve", "--create", "--listen=127.0.0.1:0", &store])
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(server.stderr.take().unwrap()).lines().map(Result::unwrap);
    let line = lines.find(|line| line.contains("http://")).unwrap();
    let ours = line.rsplit(' ').next().unwrap();

    let urls = [constant_server(), format!("{ours}/ids"), format!("{ours}/counters/n")];
    let rounds: Vec<_> = (0..15).map(|_| urls.each_ref().map(|url| wrk(url, 1))).collect();
    println!("| answer | requests a second | over the constant | p99.9, ms | over the constant |");
    println!("| --- |{}", " --: |".repeat(4));
    for (side, name) in ["a constant", "`/ids`", "`/counters/NAME`"].into_iter().enumerate() {
        let [[rate, rate_ratio], [tail, tail_ratio]] = [0, 1].map(|figure| {
            let own = rounds.iter().map(|round| round[side][figure]);
            let ratios = rounds.iter().map(|round| round[side][figure] / round[0][figure]);
            [median(own.collect()), median(ratios.collect())]
        });
        println!("| {name} | {rate:.0} | {rate_ratio:.2} | {tail:.2} | {tail_ratio:.2} |");
    }
    let memory = || {
        let status = std::fs::read_to_string(format!("/proc/{}/status", server.id())).unwrap();
        status
            .lines()
            .find_map(|line| Some(line.strip_prefix("VmRSS:")?.trim().to_owned()))
            .unwrap()
    };
    let before = memory();
    urls[1..].iter().for_each(|url| _ = wrk(url, soak_seconds / 2));
    println!("\nresident memory over {soak_seconds} s of load: from {before} to {}\n", memory());
    server.kill().and_then(|()| server.wait()).unwrap();
    inserts();
}

fn inserts() {
    let url =
        std::env::var("FLAKEGEN_TEST_POSTGRES").expect("this needs a server; run scripts/compare");
    let sql = |sql: &str| output(Command::new("psql").args(["-Xq", &url, "-c", sql]));
    sql(&(output(flakegen().args(["sql", "postgres", "--worker=5"])) + INSTAGRAM));
    println!("| connections | `flakegen_next_id()`, s | Instagram's, s | our speed over theirs |");
    println!("| --: | --: | --: | --: |");
    for connections in [1, 8] {
        let side = |function: &'static str| {
            Box::new(move || {
                sql(&format!(
                    "DROP TABLE IF EXISTS rows; CREATE TABLE rows (id bigint PRIMARY KEY DEFAULT {function}(), n int)"
                ));
                // Instagram's can repeat, which would end its statement.
                let rows = 1_000_000 / connections;
                let insert = format!(
                    "INSERT INTO rows (n) SELECT generate_series(1, {rows}) ON CONFLICT DO NOTHING"
                );
                let started = Instant::now();
                on_threads(connections, || sql(&insert));
                started.elapsed().as_secs_f64()
            }) as _
        };
        let seconds = interleave(5, [side("flakegen_next_id")], side("instagram"));
        println!(
            "| {connections} | {:.1} | {:.1} | {:.2} |",
            seconds[0],
            seconds[1],
            seconds[1] / seconds[0]
        );
    }
}

fn flakegen() -> Command {
    Command::new(std::env::current_exe().unwrap().with_file_name("flakegen"))
}

fn output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

/// The requests a second and the p99.9 in milliseconds, on 16 connections.
fn wrk(url: &str, seconds: u64) -> [f64; 2] {
    let script = tempfile::NamedTempFile::new().unwrap();
    let done = "function done(all, times)
        print(all.errors.status, all.requests / all.duration * 1e6, times:percentile(99.9) / 1e3) end";
    std::fs::write(&script, done).unwrap();
    let mut wrk = Command::new("wrk");
    let printed =
        output(wrk.args(["-t1", "-c16", &format!("-d{seconds}"), url, "-s"]).arg(script.path()));
    let figures: Vec<_> =
        printed.lines().last().unwrap().split('\t').map(|n| n.parse().unwrap()).collect();
    assert_eq!(figures[0], 0.0, "some requests were refused");
    [figures[1], figures[2]]
}

/// The same bytes as `/ids` gives, on the same framework. Returns its URL.
fn constant_server() -> String {
    let runtime = Box::leak(Box::new(tokio::runtime::Runtime::new().unwrap()));
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let url = format!("http://{}/ids", listener.local_addr().unwrap());
    let answer = async |_| {
        let response = hyper::Response::builder().header("cache-control", "no-store");
        let response = response.header("content-type", "application/json");
        Ok::<_, Infallible>(response.body(r#"{"ids":["1212092628029698048"]}"#.to_owned()).unwrap())
    };
    runtime.spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            socket.set_nodelay(true).unwrap();
            tokio::spawn(
                http1::Builder::new().serve_connection(TokioIo::new(socket), service_fn(answer)),
            );
        }
    });
    url
}
