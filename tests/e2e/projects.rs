//! Projects that are shared: between commands, users and registries.

use crate::support::*;
use std::io::{BufRead, BufReader, Write};

#[test]
fn adds_at_the_same_time_keep_every_pin() {
    let sandbox = Sandbox::new();
    let names = ["diff", "folded", "html", "perf", "pprof", "report"];
    for running in names.map(|name| sandbox.start(&format!("add {name}"))) {
        running.finish().ok();
    }
    let listed = sandbox.read("tracehost.toml");
    let lock = sandbox.read("tracehost.lock");
    assert!(names.iter().all(|name| listed.contains(name) && lock.contains(&format!("\"{name}\""))), "{listed}{lock}");
    sandbox.run("fetch --locked").ok();
}

#[test]
fn a_revoked_plugin_loses_the_devices_that_its_pin_gave() {
    let sandbox = Sandbox::new();
    sandbox.rogue("[collector]").run("add --path rogue.wasm --yes").ok();
    let reach = || sandbox.run("info rogue --message-format json").json()["reach"].clone();
    assert_eq!(reach(), "devices");
    sandbox.run("grant rogue --revoke").ok();
    sandbox.run("run rogue -s X").ends(1, "has not been granted");
    sandbox.run("grant rogue --yes").ok();
    assert_eq!(reach(), "devices");
}

#[test]
fn completions_neither_fetch_nor_write() {
    let sandbox = Sandbox::new();
    sandbox.write("tracehost.toml", "[plugins]\nreport = '0'\nlab = { git = 'missing' }");
    assert_eq!(sandbox.run("completions bash").ok().prints("flamegraph").err, "");
    assert!(!sandbox.path("tracehost.lock").exists());
}

/// Only root can give a file away. For any other user, this shows that their own project is obeyed.
#[cfg(unix)]
#[test]
fn another_users_project_is_ignored_until_it_is_trusted() {
    let sandbox = Sandbox::new();
    sandbox.write("tracehost.toml", "[alias]\nhello = 'report --help'");
    if std::os::unix::fs::chown(sandbox.path("tracehost.toml"), Some(54321), None).is_ok() {
        sandbox.run("hello").ends(2, "belongs to another user");
        sandbox.run("list --locked").ends(1, "tracehost trust");
        sandbox.run("trust").ok();
    }
    sandbox.run("hello").ok().prints("--callers");
}

/// Registries written in Go answer so past the last page.
#[test]
fn a_list_of_tags_may_end_with_null() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let lines = BufReader::new(&client).lines().map_while(Result::ok);
            let request: String = lines.take_while(|line| !line.is_empty()).collect();
            let tags = if request.contains("last=") { "null" } else { r#"["1.0.0", "2.0.0"]"# };
            let body = format!(r#"{{"name": "acme/top", "tags": {tags}}}"#);
            drop(write!(
                client,
                "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}",
                body.len()
            ));
        }
    });
    Sandbox::new().run(&format!("add top@3 --registry {address}/acme")).ends(1, "the newest are 2.0.0, 1.0.0");
}
