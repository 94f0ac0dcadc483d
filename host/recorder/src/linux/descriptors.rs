//! What descriptors stand for: /proc says it of those that are open, and kprobes of those that are opened later.

use super::{
    definitions::{Definitions, List, Moment},
    output::{self, Output},
    procfs,
    records::Fields,
};
use crate::stream::{self, event};
use alloc::{collections::BTreeMap, format, string::String, vec::Vec};
use core::net::{IpAddr, SocketAddr};

/// `AT_FDCWD`.
const CURRENT_FOLDER: i32 = -100;
/// The second argument is a `struct filename`, which starts with the path.
const PATH: &str = "path=+0(+0($arg2)):string";
const ADDRESS: &str = "length=$arg3:s32 address=+0($arg2):x8[32] path=+2($arg2):string name=+3($arg2):string";
/// Each event, the names that its function has had, and its fields.
const KPROBES: [(&str, &[&str], &str); 5] = [
    (event::INSTALL, &["fd_install"], "fd=$arg1:s32"),
    (event::OPEN, &["do_filp_open", "do_file_open"], PATH),
    (event::LOOKUP, &["filename_lookup"], PATH),
    (event::CONNECT, &["security_socket_connect"], ADDRESS),
    (event::BIND, &["security_socket_bind"], ADDRESS),
];

/// Defines the kprobes that this kernel can have. False: they are too few to follow descriptors by.
pub fn define_kprobes(definitions: &mut Definitions) -> bool {
    for (event, functions, fields) in KPROBES {
        for function in functions {
            if definitions.add(List::Kernel, Moment::Hit, event, &format!("{function} {fields}")).is_ok() {
                break;
            }
        }
    }
    let are_enough = definitions.has(event::INSTALL) && definitions.has(event::OPEN);
    if !are_enough {
        output::log(
            "warning: system calls get their descriptors' numbers, but no files' names: that needs a kernel with \
             CONFIG_KPROBE_EVENTS and CONFIG_HAVE_FUNCTION_ARG_ACCESS_API",
        );
    }
    are_enough
}

/// `0100007F:1F90`. The address is in words of this machine's byte order.
fn parse_address(text: &str) -> Option<SocketAddr> {
    let (digits, port) = text.split_once(':')?;
    let mut bytes = Vec::new();
    for word in digits.as_bytes().chunks(8) {
        bytes.extend(u32::from_str_radix(str::from_utf8(word).ok()?, 16).ok()?.to_ne_bytes());
    }
    let address = match <[u8; 4]>::try_from(&bytes[..]) {
        Ok(short) => IpAddr::from(short),
        Err(_) => IpAddr::from(<[u8; 16]>::try_from(bytes).ok()?),
    };
    Some(SocketAddr::new(address, u16::from_str_radix(port, 16).ok()?))
}

/// A line of /proc/net/tcp, or of a table like it.
struct Socket<'a> {
    local: SocketAddr,
    remote: SocketAddr,
    inode: &'a str,
}

impl<'a> Socket<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let words: Vec<&str> = line.split_ascii_whitespace().collect();
        Some(Self { local: parse_address(words.get(1)?)?, remote: parse_address(words.get(2)?)?, inode: words.get(9)? })
    }
}

/// Names by what /proc/PID/fd says, which is `socket:[INODE]`. They are spelled as the reader spells later ones.
#[derive(Default)]
struct SocketNames(BTreeMap<String, String>);

impl SocketNames {
    fn add_internet(&mut self, protocol: &str, table: &str) {
        let sockets: Vec<Socket> = table.lines().filter_map(Socket::parse).collect();
        let listeners: Vec<&Socket> = sockets.iter().filter(|socket| socket.remote.port() == 0).collect();
        for Socket { local, remote, inode } in &sockets {
            let name = match listeners.iter().find(|listener| listener.local.port() == local.port()) {
                _ if remote.port() == 0 => format!("{protocol}:{local}"),
                Some(listener) if protocol == "tcp" => format!("{protocol}:{} (accepted)", listener.local),
                _ => format!("{protocol}:->{remote}"),
            };
            self.0.insert(format!("socket:[{inode}]"), name);
        }
    }

    fn add_unix(&mut self, table: &str) {
        for line in table.lines() {
            let mut words = line.split_ascii_whitespace().skip(6);
            let Some(inode) = words.next() else { continue };
            let path = words.collect::<Vec<_>>().join(" ");
            let name = if path.is_empty() { format!("unix:[{inode}]") } else { format!("unix:{path}") };
            self.0.insert(format!("socket:[{inode}]"), name);
        }
    }

    /// Adds those of a process's network namespace.
    fn add_all_beside(&mut self, pid: i32) {
        let table = |name: &str| procfs::read_text(&format!("/proc/{pid}/net/{name}")).unwrap_or_default();
        for name in ["tcp", "tcp6", "udp", "udp6"] {
            self.add_internet(name.trim_end_matches('6'), &table(name));
        }
        self.add_unix(&table("unix"));
    }
}

/// Writes what these processes have open now.
pub fn write_existing(pids: &[i32], output: &mut Output) {
    let mut namespaces = Vec::new();
    let mut sockets = SocketNames::default();
    for &pid in pids {
        let namespace = procfs::read_link(&format!("/proc/{pid}/ns/net"));
        if !namespaces.contains(&namespace) {
            namespaces.push(namespace);
            sockets.add_all_beside(pid);
        }
        let mut write = |descriptor: i32, link: &str| {
            let Some(target) = procfs::read_link(&format!("/proc/{pid}/{link}")) else { return };
            let name = sockets.0.get(&target).unwrap_or(&target);
            let fields = Fields::default().u32(pid as u32).u32(descriptor as u32).padded(name.as_bytes());
            output.push(stream::DESCRIPTOR, &fields.buffer);
        };
        write(CURRENT_FOLDER, "cwd");
        for descriptor in procfs::descriptors(pid) {
            write(descriptor, &format!("fd/{descriptor}"));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_socket_goes_by_its_own_address_by_its_listeners_or_by_its_peers() {
        let line = |local, remote, inode| format!("0: {local} {remote} 01 0:0 00:0 0 0 0 {inode} 1\n");
        let table = line("00000000:1F90", "00000000:0000", 1)
            + &line("0100007F:1F90", "0100007F:C000", 2)
            + &line("0100007F:C000", "0100007F:1F90", 3)
            + &line("00000000000000000000000001000000:0016", "00000000000000000000000000000000:0000", 4);
        let mut names = SocketNames::default();
        names.add_internet("tcp", &table);
        names.add_unix("0: 2 0 10000 0001 01     5 /run/a b\n0: 2 0 0 0001 03     6\n");
        let expected = [
            "tcp:0.0.0.0:8080",
            "tcp:0.0.0.0:8080 (accepted)",
            "tcp:->127.0.0.1:8080",
            "tcp:[::1]:22",
            "unix:/run/a b",
            "unix:[6]",
        ];
        assert_eq!(names.0.values().collect::<Vec<_>>(), expected);
    }
}
