//! Perfetto's service, `traced`, and `traced_probes`, which reads the kernel's trace and /proc for it.

use super::{client::Client, config};
use crate::version::{self, ANDROID_11};
use tracehost_protobuf::{
    Fields,
    perfetto::{packet, trace},
};
use tracehost_sdk::{Result, context, target};

const ENABLE_PROPERTY: &str = "persist.traced.enable";
const MAX_PINGS: u32 = 20;
const PING_INTERVAL_MS: u32 = 250;

/// How much of the service is there.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum State {
    /// `traced` does not answer.
    Unreachable,
    /// `traced` does, and `traced_probes` is missing.
    WithoutProbes,
    /// Both run.
    Ready,
}

impl State {
    /// What is wrong, and what to do about it.
    pub fn problem(self) -> Option<&'static str> {
        match self {
            Self::Ready => None,
            Self::Unreachable => Some(unreachable()),
            Self::WithoutProbes if version::level().is_some() => {
                Some("Perfetto's traced_probes is not running; if the System Tracing app is recording, stop it")
            }
            Self::WithoutProbes => Some("Perfetto's traced_probes is not running: start it as root"),
        }
    }
}

pub(super) fn unreachable() -> &'static str {
    match version::level() {
        Some(_) => "Perfetto's service is not running; run: adb shell setprop persist.traced.enable 1",
        None => "Perfetto's service is not running, or this user may not reach it: start traced and traced_probes",
    }
}

/// Asks the service, which Android allows since 11.
pub fn query() -> Result<State> {
    let outcome = target::invocation(&["perfetto", "--query"]).run()?;
    Ok(if outcome.text().contains(config::PROCESS_SOURCE) {
        State::Ready
    } else if outcome.status == 0 {
        State::WithoutProbes
    } else {
        State::Unreachable
    })
}

/// Before Android 11, most devices start the service only once a property says so.
pub(super) fn start(client: &Client) -> Result<State> {
    if !version::is_before(ANDROID_11) {
        return query();
    }
    let original = target::run(&["getprop", ENABLE_PROPERTY])?;
    if original.trim() != "1" {
        // These run last first. Only a 0 stops the service.
        target::on_restore(&["setprop", ENABLE_PROPERTY, original.trim()])?;
        target::on_restore(&["setprop", ENABLE_PROPERTY, "0"])?;
        target::run(&["setprop", ENABLE_PROPERTY, "1"])?;
    }
    Ok(if await_probes(client)? { State::Ready } else { State::Unreachable })
}

/// Waits until traced_probes has done all that it has been asked so far. False: it never answered.
///
/// It has one thread, and takes requests in order. So once it has listed the processes for a new session, it has
/// started every earlier session's sources, and atrace has run. Other users' sessions prove nothing and hide nothing.
///
/// `perfetto --background-wait` would tell the same, but only since Android 13. It also makes a daemon of perfetto,
/// whose errors and exit status are then lost.
pub(super) fn await_probes(client: &Client) -> Result<bool> {
    for _ in 0..MAX_PINGS {
        let answer = client.record_briefly(&config::ping())?;
        let mut packets = Fields::new(&answer).every(trace::PACKET);
        if packets.any(|packet| packet.fields().find_value(packet::PROCESS_TREE).is_some()) {
            return Ok(true);
        }
        context::sleep(PING_INTERVAL_MS);
    }
    Ok(false)
}
