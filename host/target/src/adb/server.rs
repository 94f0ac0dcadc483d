//! The adb server: finding it, starting it, and its requests and replies.

use crate::{Error, Process, Result, STEP_LIMIT, Stdout, local};
use std::{
    io::{self, Read, Write},
    net::{Shutdown, TcpStream, ToSocketAddrs},
    process::{Command, Stdio},
    time::Duration,
};

/// How long the server may stay silent when an answer is due.
pub(super) const REPLY_LIMIT: Duration = Duration::from_secs(30);

/// Where the server listens.
#[derive(Debug, Clone, PartialEq)]
pub enum Server {
    /// A host and port.
    Tcp(String, u16),
    /// A Unix socket's path.
    Unix(String),
}

/// A device that the server knows.
#[derive(Debug, Clone, PartialEq)]
pub struct Listed {
    /// Its serial.
    pub serial: String,
    /// `device`, `offline`, `unauthorized` and so on.
    pub state: String,
    /// Its model, or nothing.
    pub model: String,
}

pub(super) enum Socket {
    Tcp(TcpStream),
    #[cfg(unix)]
    Unix(std::os::unix::net::UnixStream),
}

macro_rules! either {
    ($socket:expr, $stream:ident => $body:expr) => {
        match $socket {
            Socket::Tcp($stream) => $body,
            #[cfg(unix)]
            Socket::Unix($stream) => $body,
        }
    };
}

impl Read for Socket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        either!(self, stream => stream.read(buffer))
    }
}

impl Write for Socket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        either!(self, stream => stream.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Socket {
    pub fn duplicate(&self) -> io::Result<Self> {
        match self {
            Self::Tcp(stream) => stream.try_clone().map(Self::Tcp),
            #[cfg(unix)]
            Self::Unix(stream) => stream.try_clone().map(Self::Unix),
        }
    }

    pub fn set_read_limit(&self, limit: Option<Duration>) -> io::Result<()> {
        either!(self, stream => stream.set_read_timeout(limit))
    }

    pub fn shut_down(&self) {
        drop(either!(self, stream => stream.shutdown(Shutdown::Both)));
    }

    pub fn send(&mut self, request: &str) -> Result<()> {
        if request.len() > 0xffff {
            return Err(Error::Refused("the command is longer than adb's limit of 65,535 bytes".into()));
        }
        self.write_all(format!("{:04x}{request}", request.len()).as_bytes()).map_err(broken)?;
        read_status(self)
    }
}

/// The error for a connection that failed in mid-use.
pub(super) fn broken(error: io::Error) -> Error {
    Error::Link(match error.kind() {
        io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut => "adb stopped answering".into(),
        io::ErrorKind::UnexpectedEof => "the adb connection was lost".into(),
        _ => format!("the adb connection was lost ({error})"),
    })
}

pub(super) fn read_array<const N: usize>(from: &mut impl Read) -> Result<[u8; N]> {
    let mut bytes = [0; N];
    from.read_exact(&mut bytes).map_err(broken)?;
    Ok(bytes)
}

fn not_adb() -> Error {
    Error::Link("what answers on the adb server's port is not an adb server".into())
}

fn read_text(from: &mut impl Read) -> Result<String> {
    let length = str::from_utf8(&read_array::<4>(from)?).ok().and_then(|digits| u16::from_str_radix(digits, 16).ok());
    let mut text = vec![0; length.ok_or_else(not_adb)?.into()];
    from.read_exact(&mut text).map_err(broken)?;
    Ok(String::from_utf8_lossy(&text).into())
}

/// Reads the server's OKAY, or its FAIL and the reason.
pub fn read_status(from: &mut impl Read) -> Result<()> {
    match &read_array(from)? {
        b"OKAY" => Ok(()),
        b"FAIL" => Err(Error::Link(format!("adb says: {}", read_text(from)?))),
        _ => Err(not_adb()),
    }
}

/// The first word of each state that adb prints for a device.
const STATES: [&str; 13] = [
    "device",
    "offline",
    "unauthorized",
    "authorizing",
    "connecting",
    "no",
    "bootloader",
    "host",
    "recovery",
    "rescue",
    "sideload",
    "detached",
    "unknown",
];

/// Reads the reply to `host:devices-l`. A serial may hold spaces, so it ends where a state begins.
pub fn parse_devices(text: &str) -> Vec<Listed> {
    let device = |line: &str| {
        let gaps = || line.match_indices([' ', '\t']).map(|(at, _)| at);
        let precedes_state =
            |at: &usize| line[*at..].split_whitespace().next().is_some_and(|word| STATES.contains(&word));
        let (serial, rest) = line.split_at(gaps().find(precedes_state).or_else(|| gaps().next())?);
        let state = if rest.contains("no permissions") { "no permissions" } else { rest.split_whitespace().next()? };
        let model = rest.split_whitespace().find_map(|word| word.strip_prefix("model:")).unwrap_or_default();
        Some(Listed { serial: serial.into(), state: state.into(), model: model.replace('_', " ") })
    };
    text.lines().filter_map(device).collect()
}

impl Server {
    /// The server that adb itself would use.
    pub fn from_environment() -> Result<Self> {
        let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
        let port = |text: &str, name: &str| {
            text.parse().map_err(|_| Error::Link(format!("{name} has no valid port: `{text}`")))
        };
        let Some(socket) = variable("ADB_SERVER_SOCKET") else {
            let port =
                variable("ANDROID_ADB_SERVER_PORT").map_or(Ok(5037), |text| port(&text, "ANDROID_ADB_SERVER_PORT"))?;
            return Ok(Self::Tcp(variable("ANDROID_ADB_SERVER_ADDRESS").unwrap_or("127.0.0.1".into()), port));
        };
        match socket.split_once(':') {
            Some(("tcp", place)) => {
                let (host, number) = place.rsplit_once(':').unwrap_or(("127.0.0.1", place));
                Ok(Self::Tcp(host.trim_matches(['[', ']']).into(), port(number, "ADB_SERVER_SOCKET")?))
            }
            Some(("localfilesystem" | "local", path)) => Ok(Self::Unix(path.into())),
            _ => Err(Error::Link(format!(
                "ADB_SERVER_SOCKET is `{socket}`: use tcp:PORT, tcp:HOST:PORT or localfilesystem:PATH"
            ))),
        }
    }

    fn try_connect(&self) -> io::Result<Socket> {
        let socket = match self {
            Self::Tcp(host, port) => {
                let attempts = (host.as_str(), *port)
                    .to_socket_addrs()?
                    .map(|address| TcpStream::connect_timeout(&address, Duration::from_secs(10)));
                let stream = attempts.reduce(io::Result::or).unwrap_or(Err(io::ErrorKind::NotFound.into()))?;
                stream.set_nodelay(true)?;
                Socket::Tcp(stream)
            }
            #[cfg(unix)]
            Self::Unix(path) => Socket::Unix(std::os::unix::net::UnixStream::connect(path)?),
            #[cfg(not(unix))]
            Self::Unix(_) => return Err(io::ErrorKind::Unsupported.into()),
        };
        socket.set_read_limit(Some(REPLY_LIMIT))?;
        either!(&socket, stream => stream.set_write_timeout(Some(STEP_LIMIT)))?;
        Ok(socket)
    }

    /// Starts a server on this machine. adb reads the same variables, and so picks the same socket.
    fn start(&self) -> Result<()> {
        let sdk = ["ANDROID_HOME", "ANDROID_SDK_ROOT"].into_iter().filter_map(std::env::var_os);
        let mut programs =
            ["adb".into()].into_iter().chain(sdk.map(|sdk| std::path::Path::new(&sdk).join("platform-tools/adb")));
        let start = |program| {
            Command::new(program)
                .arg("start-server")
                .stdin(Stdio::null())
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()
                .ok()
        };
        let missing = "no adb server is running, and adb is not on PATH to start one: install Android's platform-tools, \
                       or choose `--target local`, `--target ssh:HOST` or `-- COMMAND`";
        let child = programs.find_map(start).ok_or_else(|| Error::Link(missing.into()))?;
        Process::start(local::channel(child), Stdout::Tail).finish(STEP_LIMIT, "`adb start-server`").map(drop)
    }

    pub(super) fn request(&self, request: &str) -> Result<Socket> {
        let is_here =
            !matches!(self, Self::Tcp(host, _) if !["127.0.0.1", "localhost", "::1"].contains(&host.as_str()));
        let mut socket = self.try_connect();
        if socket.is_err() && is_here {
            self.start()?;
            socket = self.try_connect();
        }
        let place = match self {
            Self::Tcp(host, port) => format!("{host}:{port}"),
            Self::Unix(path) => path.clone(),
        };
        let mut socket =
            socket.map_err(|error| Error::Link(format!("cannot reach the adb server at {place}: {error}")))?;
        socket.send(request)?;
        Ok(socket)
    }

    pub(super) fn ask(&self, request: &str) -> Result<String> {
        read_text(&mut self.request(request)?)
    }

    /// The attached devices, if a server is running already.
    pub fn devices_if_running(&self) -> Result<Vec<Listed>> {
        self.try_connect().map_err(broken).and_then(|_| self.devices())
    }

    /// The attached devices.
    pub fn devices(&self) -> Result<Vec<Listed>> {
        Ok(parse_devices(&self.ask("host:devices-l")?))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_serial_may_hold_spaces() {
        let listed = super::parse_devices(
            "adb-R5CT (2)._adb-tls-connect._tcp device product:a model:Pixel_8 device:shiba transport_id:3\n\
             1A2B                   no permissions (user in plugdev group); see [x] usb:1-1\n\
             emulator-5554\tsome-new-state\n",
        );
        let seen: Vec<_> = listed.iter().map(|device| (&*device.serial, &*device.state, &*device.model)).collect();
        let wireless = ("adb-R5CT (2)._adb-tls-connect._tcp", "device", "Pixel 8");
        assert_eq!(seen, [wireless, ("1A2B", "no permissions", ""), ("emulator-5554", "some-new-state", "")]);
    }
}
