//! Devices behind an adb server, spoken to in the server's own protocol.

mod server;
pub mod shell;
pub mod sync;

use crate::{Channel, DaemonUser, Error, Result, Spec, Transport};
use server::Socket;
pub use server::{Listed, Server, parse_devices, read_status};
use std::{
    io::{Read, Write},
    sync::Mutex,
    time::{Duration, Instant},
};
use tracehost_base::lock;

/// How long adbd may take to come back after `adb root`.
const RESTART_LIMIT: Duration = Duration::from_secs(45);

#[derive(Clone, Copy)]
enum Shell {
    V2,
    /// Before Android 7. Where it runs on a terminal, every LF comes as CRLF.
    Old {
        crlf: bool,
    },
}

struct Adb {
    server: Server,
    serial: String,
    shell: Shell,
    /// Open file-transfer sessions, kept for the next file.
    idle: Mutex<Vec<Socket>>,
}

/// The one device that is meant, or why there is none.
fn choose<'a>(devices: &'a [Listed], serial: Option<&str>) -> std::result::Result<&'a Listed, String> {
    let choices =
        || devices.iter().map(|device| format!("\n  -s {}  ({})", device.serial, device.state)).collect::<String>();
    let device =
        match (serial, devices) {
            (Some(serial), []) => {
                return Err(format!(
                    "the device `{serial}` is not attached, and no other is: check the cable, or run `adb connect`"
                ));
            }
            (Some(serial), _) => devices
                .iter()
                .find(|device| device.serial == serial)
                .ok_or_else(|| format!("the device `{serial}` is not attached; these are:{}", choices()))?,
            (None, []) => return Err(
                "no device is attached: attach one, or choose `--target local`, `--target ssh:HOST` or `-- COMMAND`"
                    .into(),
            ),
            (None, [only]) => only,
            (None, _) => {
                return Err(format!("several devices are attached; choose one, or use --all-devices:{}", choices()));
            }
        };
    let serial = &device.serial;
    match device.state.as_str() {
        "device" | "recovery" => Ok(device),
        "offline" => Err(format!("the device `{serial}` is offline: replug it, or run `adb reconnect offline`")),
        "unauthorized" => {
            Err(format!("the device `{serial}` is unauthorized: unlock it and accept the USB debugging prompt"))
        }
        state if state.starts_with("no permissions") => Err(format!(
            "this user may not open the device `{serial}`: add a udev rule for it, or join the plugdev group"
        )),
        state => Err(format!("the device `{serial}` is in the state `{state}`: boot it, and try again")),
    }
}

impl Server {
    /// Connects to the device with this serial, or to the only one.
    pub fn attach(self, serial: Option<&str>) -> Result<Box<dyn Transport>> {
        Ok(Box::new(Adb::connect(self, serial)?))
    }
}

impl Adb {
    fn connect(server: Server, serial: Option<&str>) -> Result<Self> {
        let serial = choose(&server.devices()?, serial).map_err(Error::Link)?.serial.clone();
        // A server from before shell v2 does not know the question.
        let features = server.ask(&format!("host-serial:{serial}:features")).unwrap_or_default();
        let mut adb = Self { server, serial, shell: Shell::V2, idle: Mutex::default() };
        if !features.split(',').any(|feature| feature == "shell_v2") {
            adb.shell = Shell::Old { crlf: adb.reply("shell:echo")?.contains('\r') };
        }
        Ok(adb)
    }

    fn open(&self, service: &str) -> Result<Socket> {
        let mut socket = self.server.request(&format!("host:transport:{}", self.serial))?;
        socket.send(service)?;
        Ok(socket)
    }

    /// All that a service says before it closes.
    fn reply(&self, service: &str) -> Result<String> {
        let mut reply = Vec::new();
        // adbd may exit before it has closed the stream.
        drop(self.open(service)?.take(64 << 10).read_to_end(&mut reply));
        Ok(String::from_utf8_lossy(&reply).into())
    }

    /// Runs one transfer. adbd ends a session in which one failed.
    fn with_sync(&self, transfer: impl FnOnce(&mut Socket) -> Result<()>) -> Result<()> {
        let idle = lock(&self.idle).pop();
        let mut socket = idle.map_or_else(|| self.open("sync:"), Ok)?;
        transfer(&mut socket)?;
        lock(&self.idle).push(socket);
        Ok(())
    }
}

impl Transport for Adb {
    fn spec(&self) -> Spec {
        Spec::Adb(Some(self.serial.clone()))
    }

    fn shell(&self, script: &str) -> Result<Channel> {
        let marker = crate::shell::unique_word();
        let socket = match self.shell {
            Shell::V2 => self.open(&format!("shell,v2,raw:{script}")),
            Shell::Old { .. } => self.open(&format!("shell:{}", shell::wrap_for_old(script, &marker))),
        }?;
        socket.set_read_limit(None)?;
        let writer = socket.duplicate()?;
        let to_abort = socket.duplicate()?;
        let abort = Box::new(move || to_abort.shut_down());
        Ok(match self.shell {
            Shell::V2 => Channel {
                input: Box::new(shell::Input(writer)),
                pump: Box::new(|out, err| shell::pump_v2(socket, out, err)),
                abort,
            },
            Shell::Old { crlf } => Channel {
                input: Box::new(writer),
                pump: Box::new(move |out, err| shell::pump_old(socket, &marker, crlf, out, err)),
                abort,
            },
        })
    }

    fn pull(&self, path: &str, to: &mut (dyn Write + Send)) -> Result<()> {
        self.with_sync(|socket| sync::pull(socket, path, to))
    }

    fn push(&self, from: &mut (dyn Read + Send), path: &str) -> Result<()> {
        self.with_sync(|socket| sync::push(socket, from, path))
    }

    fn restart_daemon(&self, user: DaemonUser) -> Result<bool> {
        let as_root = user == DaemonUser::Root;
        match self.reply(if as_root { "root:" } else { "unroot:" }) {
            Ok(reply) if reply.contains("restarting") => self.reset(),
            // An adbd without the service closes the stream, which the server reports as a failure.
            Ok(_) | Err(Error::Link(_)) => return Ok(false),
            Err(error) => return Err(error),
        }
        // The old adbd may answer for a moment longer, so wait for the user id and not merely for the device.
        let start = Instant::now();
        while start.elapsed() < RESTART_LIMIT {
            std::thread::sleep(Duration::from_millis(200));
            if self.reply("shell:id").is_ok_and(|id| id.starts_with("uid=") && id.starts_with("uid=0(") == as_root) {
                return Ok(true);
            }
            if self.serial.contains(':') {
                drop(self.server.ask(&format!("host:connect:{}", self.serial)));
            }
        }
        Err(Error::Timeout { what: "restarting adbd".into(), limit: RESTART_LIMIT })
    }

    fn reset(&self) {
        lock(&self.idle).clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_way_of_not_having_a_device_has_its_own_message() {
        let devices = parse_devices(
            "A   device model:Pixel_8 transport_id:1\nB\toffline\nC unauthorized usb:1-2\nD no permissions (see docs) usb:1\n",
        );
        assert_eq!(choose(&devices, Some("A")).unwrap().model, "Pixel 8");
        for (devices, serial, words) in [
            (&devices[..], Some("B"), "is offline"),
            (&devices[..], Some("C"), "is unauthorized"),
            (&devices[..], Some("D"), "udev"),
            (&devices[..], Some("E"), "is not attached; these are:\n  -s A"),
            (&devices[..], None, "several devices"),
            (&[], None, "no device is attached"),
        ] {
            assert!(choose(devices, serial).unwrap_err().contains(words), "{words}");
        }
    }
}
