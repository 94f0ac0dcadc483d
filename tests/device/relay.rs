//! A relay in front of the real adb server, for what the guest cannot do by itself: a pulled cable, an old shell,
//! and `adb root`, which Debian's adbd lacks.

use std::{
    io::{self, Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    process::Command,
    sync::{Arc, Mutex},
};

#[derive(Clone, Copy, PartialEq)]
pub enum Acts {
    Plainly,
    /// It hides shell v2, so the real adbd's old shell is used, on a terminal.
    BeforeAndroid7,
    /// It restarts the phone's adbd as root, or as the shell user, on request.
    Debuggable,
    /// The server answers, and the device is gone.
    Unplugged,
}

pub struct Relay {
    pub port: u16,
    state: Arc<Mutex<(Acts, Vec<TcpStream>)>>,
}

fn framed(text: &str) -> String {
    format!("{:04x}{text}", text.len())
}

fn relay(mut client: TcpStream, acts: Acts) -> io::Result<()> {
    let mut server = TcpStream::connect(format!("127.0.0.1:{}", std::env::var("ANDROID_ADB_SERVER_PORT").unwrap()))?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    loop {
        let mut length = [0; 4];
        client.read_exact(&mut length)?;
        let mut request = String::new();
        (&client)
            .take(u64::from_str_radix(str::from_utf8(&length).unwrap(), 16).unwrap())
            .read_to_string(&mut request)?;
        match (acts, request.as_str()) {
            (Acts::Unplugged, "host:devices-l") => return write!(client, "OKAY0000"),
            (Acts::Unplugged, _) => return write!(client, "FAIL{}", framed("device not found")),
            (Acts::BeforeAndroid7, _) if request.ends_with(":features") => return write!(client, "OKAY0000"),
            (Acts::BeforeAndroid7, _) if request.len() > 4096 => return write!(client, "FAIL{}", framed("too long")),
            (Acts::BeforeAndroid7, _) if request.starts_with("shell:") => request.insert_str(5, ",pty"),
            (Acts::Debuggable, "root:" | "unroot:") => {
                let uid = if request == "root:" { 0 } else { 2000 };
                writeln!(client, "OKAYrestarting adbd")?;
                let restart = format!("echo {uid} >/run/phone/uid; kill $(cat /run/phone/pid)");
                return Command::new("ssh").args(["guest", &restart]).status().map(drop);
            }
            _ => {}
        }
        server.write_all(framed(&request).as_bytes())?;
        if !request.starts_with("host:transport:") {
            break;
        }
        server.read_exact(&mut length)?;
        client.write_all(&length)?;
        if &length != b"OKAY" {
            break;
        }
    }
    let copy = |mut from: &TcpStream, mut to: &TcpStream| {
        drop(io::copy(&mut from, &mut to));
        drop(to.shutdown(Shutdown::Both));
    };
    std::thread::scope(|scope| {
        scope.spawn(|| copy(&client, &server));
        copy(&server, &client);
    });
    Ok(())
}

impl Relay {
    pub fn start(acts: Acts) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let state = Arc::new(Mutex::new((acts, Vec::new())));
        let this = Self { port: listener.local_addr().unwrap().port(), state: state.clone() };
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (acts, open) = &mut *state.lock().unwrap();
                let acts = *acts;
                let own = client.try_clone().unwrap();
                open.push(client.try_clone().unwrap());
                std::thread::spawn(move || drop((relay(client, acts), own.shutdown(Shutdown::Both))));
            }
        });
        this
    }

    /// For `ADB_SERVER_SOCKET`.
    pub fn socket(&self) -> String {
        format!("tcp:{}", self.port)
    }

    /// Cuts every connection, and from then on acts otherwise.
    pub fn cut(&self, acts: Acts) {
        let (_, open) = std::mem::replace(&mut *self.state.lock().unwrap(), (acts, Vec::new()));
        for stream in open.iter() {
            drop(stream.shutdown(Shutdown::Both));
        }
    }
}
