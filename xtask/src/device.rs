//! The test devices. Each is a QEMU guest, with an adb server of its own, in a network namespace of their own.
//!
//! The guest cannot reach out, and the namespace has only loopback, so no real device or other server is ever seen.

use crate::{root, run};
use anyhow::{Context, Result, bail};
use sha2::{Digest, Sha256};
use std::{
    env, fs,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

/// Set within the namespace.
const INSIDE: &str = "TRACEHOST_GUEST_NAMESPACE";
const ADB_PORT: &str = "15037";
/// On loopback, the port that leads to the guest's ssh server.
const SSH_PORT: u16 = 12222;
/// The ports of the x86-64 guest's adbds, on loopback and in the guest: root's, a userdebug and a production phone's.
const ADB_FORWARDS: [(u16, u16); 3] = [(15555, 5555), (15556, 5556), (15557, 5557)];

#[derive(Clone, Copy, PartialEq)]
pub enum Machine {
    /// x86-64 Debian, with three adbds and sshd.
    Guest,
    /// AArch64, with only BusyBox and dropbear.
    Board,
}

impl Machine {
    /// Its name for ssh, and that of its folder.
    fn name(self) -> &'static str {
        match self {
            Self::Guest => "guest",
            Self::Board => "board",
        }
    }

    fn adb_forwards(self) -> &'static [(u16, u16)] {
        if self == Self::Guest { &ADB_FORWARDS } else { &[] }
    }

    fn qemu(self) -> Command {
        let (program, hardware, kernel_options) = match self {
            // simpleperf needs SSE4.2, which QEMU's default CPU lacks.
            Self::Guest => (
                "qemu-system-x86_64",
                "-cpu Nehalem -m 2G -drive file=disk.img,format=raw,if=none,id=disk,snapshot=on \
                 -device nvme,drive=disk,serial=guest -device virtio-net-pci,netdev=net,romfile=",
                "root=/dev/nvme0n1 rw rootwait init=/init console=ttyS0 quiet mitigations=off tsc=reliable \
                 init_on_alloc=0 apparmor=0 audit=0",
            ),
            // This CPU has a cycle counter, and runs 32-bit programs too.
            Self::Board => (
                "qemu-system-aarch64",
                "-machine virt -cpu cortex-a57 -m 512M -initrd initramfs -device virtio-net-device,netdev=net",
                "console=ttyAMA0 quiet mitigations=off",
            ),
        };
        let mut qemu = Command::new(program);
        qemu.args("-accel tcg -smp 2 -nodefaults -display none -kernel vmlinuz -serial file:console.log".split(' '));
        qemu.args(hardware.split(' ')).args(["-append", kernel_options]);
        qemu
    }
}

struct Owned {
    child: Child,
}

impl Drop for Owned {
    fn drop(&mut self) {
        drop(self.child.kill());
        drop(self.child.wait());
    }
}

/// Builds the guest's kernel and disk, unless they were built from the same files.
fn image(machine: Machine) -> Result<PathBuf> {
    let folder = root().join("target").join(machine.name());
    let mut hash = Sha256::new();
    for file in walkdir::WalkDir::new(root().join("tests/guest"))
        .sort_by_file_name()
        .into_iter()
        .flatten()
        .filter(|entry| entry.file_type().is_file())
    {
        hash.update(fs::read(file.path())?);
    }
    let stamp = folder.join("built-from");
    let digest = hex::encode(hash.finalize());
    if fs::read_to_string(&stamp).ok().as_ref() != Some(&digest) {
        let script = if machine == Machine::Guest { "build.sh" } else { "build-arm.sh" };
        run(Command::new("sh").arg(root().join("tests/guest").join(script)).arg(&folder))?;
        fs::write(stamp, digest)?;
    }
    Ok(folder)
}

fn boot(machine: Machine, image: &Path) -> Result<Owned> {
    let forwards = [(SSH_PORT, 22)].iter().chain(machine.adb_forwards());
    let forwards: String = forwards.map(|(host, guest)| format!(",hostfwd=tcp:127.0.0.1:{host}-:{guest}")).collect();
    let mut qemu = machine.qemu();
    qemu.current_dir(image).args(["-netdev", &format!("user,id=net,restrict=on{forwards}")]).stdin(Stdio::null());
    Ok(Owned { child: qemu.spawn().with_context(|| format!("cannot run {}", qemu.get_program().display()))? })
}

/// A wrapper for the real ssh, since ssh takes its config from no variable.
fn write_ssh(folder: &Path, image: &Path) -> Result<()> {
    let options =
        "User root\nHostName 127.0.0.1\nStrictHostKeyChecking no\nUserKnownHostsFile /dev/null\nLogLevel ERROR";
    // Logging in costs an emulated CPU most of a second, so the tests' own commands share one connection.
    let sharing =
        format!("ControlMaster auto\nControlPersist yes\nControlPath \"{}\"", folder.join("shared").display());
    fs::write(
        folder.join("config"),
        format!(
            "Host guest\n{sharing}\nHost guest-user\nUser shell\n\
             Host guest guest-user board\n{options}\nPort {SSH_PORT}\nIdentityFile \"{}\"\n",
            image.join("key").display()
        ),
    )?;
    fs::write(folder.join("ssh"), "#!/bin/sh\nexec /usr/bin/ssh -F \"${0%/*}/config\" \"$@\"\n")?;
    run(Command::new("chmod").arg("+x").arg(folder.join("ssh")))
}

/// Whether this process is in the guest's namespace.
pub fn is_inside() -> bool {
    env::var_os(INSIDE).is_some()
}

/// The serials of the x86-64 guest's adbds: root's, a userdebug phone's and a production phone's.
pub fn serials() -> [String; 3] {
    ADB_FORWARDS.map(|(port, _)| format!("127.0.0.1:{port}"))
}

/// Runs a command, or a shell, for as long as which the x86-64 guest is up.
pub fn with_guest(command: &[String]) -> Result<()> {
    with_machine(Machine::Guest, command)
}

/// The same, for either machine.
pub fn with_machine(machine: Machine, command: &[String]) -> Result<()> {
    let image = image(machine)?;
    if !is_inside() {
        // adb's server detaches itself, and a test starts it anew, so it is ended through its port.
        let end_server =
            format!("trap 'adb -P {ADB_PORT} kill-server 2>/dev/null' EXIT; trap 'exit 1' INT TERM; \"$@\"");
        return run(Command::new("unshare")
            .args(["--net", "sh", "-c", &end_server, "sh"])
            .arg(env::current_exe()?)
            .arg("device")
            .args((machine == Machine::Board).then_some("--board"))
            .arg("--")
            .args(command)
            .env(INSIDE, "1"));
    }
    run(Command::new("ip").args(["link", "set", "lo", "up"]))?;
    let mut qemu = boot(machine, &image)?;
    let folder = tempfile::tempdir()?;
    write_ssh(folder.path(), &image)?;
    let path = env::join_paths(
        [folder.path().into()].into_iter().chain(env::split_paths(&env::var_os("PATH").unwrap_or_default())),
    )?;
    let inside = |program: &str| {
        let mut command = Command::new(program);
        command
            .env("PATH", &path)
            .env("ANDROID_ADB_SERVER_PORT", ADB_PORT)
            .env("ADB_MDNS", "0")
            .env("ADB_EMU", "0")
            .env("ANDROID_USER_HOME", folder.path());
        command.env_remove("ADB_SERVER_SOCKET").env_remove("ANDROID_SERIAL").env_remove("TRACEHOST_TARGET");
        command
    };
    let succeeds = |program, arguments: &[&str]| {
        inside("timeout")
            .args(["10", program])
            .args(arguments)
            .stdin(Stdio::null())
            .output()
            .is_ok_and(|output| output.status.success())
    };
    let serials = &serials()[..machine.adb_forwards().len()];
    let is_attached =
        |serial: &String| succeeds("adb", &["connect", serial]) && succeeds("adb", &["-s", serial, "shell", "true"]);
    let start = Instant::now();
    while !(succeeds("ssh", &[machine.name(), "true"]) && serials.iter().all(is_attached)) {
        if qemu.child.try_wait()?.is_some() || start.elapsed() > Duration::from_secs(180) {
            bail!("the guest did not come up; see {}", image.join("console.log").display());
        }
        std::thread::sleep(Duration::from_secs(1));
    }
    if let [root, userdebug, production] = serials {
        eprintln!("Over adb: -s {root} (root), -s {userdebug} (a userdebug phone), -s {production} (a production one)");
    }
    eprintln!("The device is up: --target ssh:{}", machine.name());
    let shell = [env::var("SHELL").unwrap_or("sh".into())];
    let command = if command.is_empty() { &shell } else { command };
    run(inside(&command[0]).args(&command[1..]))
}

pub fn test(machine: Machine, arguments: &[String]) -> Result<()> {
    let suite = if machine == Machine::Guest { "device" } else { "board" };
    let cargo = ["cargo", "test", "--release", "--test", suite];
    // The namespace has no network to fetch crates from.
    run(Command::new(cargo[0]).args(&cargo[1..]).arg("--no-run"))?;
    with_machine(
        machine,
        &cargo
            .into_iter()
            .chain(["--offline", "--", "--test-threads=1"])
            .map(String::from)
            .chain(arguments.iter().cloned())
            .collect::<Vec<_>>(),
    )
}
