//! The test device: a QEMU guest, with an adb server of its own, in a network namespace of their own.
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
/// On loopback: the port of the guest's sshd, of its adbd that is root, and of its adbd that acts as a phone's.
const FORWARDS: [(u16, u16); 3] = [(12222, 22), (15555, 5555), (15556, 5556)];

struct Owned(Child);

impl Drop for Owned {
    fn drop(&mut self) {
        drop(self.0.kill());
        drop(self.0.wait());
    }
}

/// Builds the guest's kernel and disk, unless they were built from the same files.
fn image() -> Result<PathBuf> {
    let (folder, mut hash) = (root().join("target/guest"), Sha256::new());
    for file in walkdir::WalkDir::new(root().join("tests/guest"))
        .sort_by_file_name()
        .into_iter()
        .flatten()
        .filter(|entry| entry.file_type().is_file())
    {
        hash.update(fs::read(file.path())?);
    }
    let (stamp, digest) = (folder.join("built-from"), hex::encode(hash.finalize()));
    if fs::read_to_string(&stamp).ok().as_ref() != Some(&digest) {
        run(Command::new("sh").arg(root().join("tests/guest/build.sh")).arg(&folder))?;
        fs::write(stamp, digest)?;
    }
    Ok(folder)
}

fn boot(image: &Path) -> Result<Owned> {
    let forwards: String =
        FORWARDS.iter().map(|(host, guest)| format!(",hostfwd=tcp:127.0.0.1:{host}-:{guest}")).collect();
    let mut qemu = Command::new("qemu-system-x86_64");
    qemu.current_dir(image)
        .args("-accel tcg -smp 2 -m 2G -nodefaults -display none -kernel vmlinuz -serial file:console.log".split(' '));
    qemu.args(["-append", "root=/dev/nvme0n1 rw rootwait init=/init console=ttyS0 quiet mitigations=off tsc=reliable"]);
    qemu.args("-drive file=disk.img,format=raw,if=none,id=disk,snapshot=on -device nvme,drive=disk,serial=guest -device virtio-net-pci,netdev=net,romfile=".split(' '));
    qemu.args(["-netdev", &format!("user,id=net,restrict=on{forwards}")]).stdin(Stdio::null());
    Ok(Owned(qemu.spawn().context("cannot run qemu-system-x86_64")?))
}

/// A wrapper for the real ssh, since ssh takes its config from no variable.
fn write_ssh(folder: &Path, image: &Path) -> Result<()> {
    let options =
        "User root\nHostName 127.0.0.1\nStrictHostKeyChecking no\nUserKnownHostsFile /dev/null\nLogLevel ERROR";
    fs::write(
        folder.join("config"),
        format!("Host guest\n{options}\nPort {}\nIdentityFile \"{}\"\n", FORWARDS[0].0, image.join("key").display()),
    )?;
    fs::write(folder.join("ssh"), "#!/bin/sh\nexec /usr/bin/ssh -F \"${0%/*}/config\" \"$@\"\n")?;
    run(Command::new("chmod").arg("+x").arg(folder.join("ssh")))
}

/// Whether this process is in the guest's namespace.
pub fn is_inside() -> bool {
    env::var_os(INSIDE).is_some()
}

/// The serial of the adbd that is root, and of the one that acts as a phone's.
pub fn serials() -> [String; 2] {
    [1, 2].map(|index| format!("127.0.0.1:{}", FORWARDS[index].0))
}

/// Runs a command, or a shell, for as long as which the guest is up.
pub fn with_guest(command: &[String]) -> Result<()> {
    let image = image()?;
    if !is_inside() {
        // With a pid namespace too, all that was started in it ends with it.
        let flags = ["--net", "--pid", "--fork", "--kill-child", "--mount-proc"];
        return run(Command::new("unshare")
            .args(flags)
            .arg(env::current_exe()?)
            .args(["device", "--"])
            .args(command)
            .env(INSIDE, "1"));
    }
    run(Command::new("ip").args(["link", "set", "lo", "up"]))?;
    let (mut qemu, folder) = (boot(&image)?, tempfile::tempdir()?);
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
    let serials = serials();
    let is_attached =
        |serial: &String| succeeds("adb", &["connect", serial]) && succeeds("adb", &["-s", serial, "shell", "true"]);
    let start = Instant::now();
    while !(succeeds("ssh", &["guest", "true"]) && serials.iter().all(is_attached)) {
        if qemu.0.try_wait()?.is_some() || start.elapsed() > Duration::from_secs(180) {
            bail!("the guest did not come up; see {}", image.join("console.log").display());
        }
        std::thread::sleep(Duration::from_secs(1));
    }
    eprintln!("The guest is up: -s {} (root), -s {} (a phone), or --target ssh:guest", serials[0], serials[1]);
    let shell = [env::var("SHELL").unwrap_or("sh".into())];
    let command = if command.is_empty() { &shell } else { command };
    run(inside(&command[0]).args(&command[1..]))
}

pub fn test(arguments: &[String]) -> Result<()> {
    let cargo = ["cargo", "test", "--release", "--test", "device"];
    // The namespace has no network to fetch crates from.
    run(Command::new(cargo[0]).args(&cargo[1..]).arg("--no-run"))?;
    with_guest(
        &cargo
            .into_iter()
            .chain(["--offline", "--", "--test-threads=1"])
            .map(String::from)
            .chain(arguments.iter().cloned())
            .collect::<Vec<_>>(),
    )
}
