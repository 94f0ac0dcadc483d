//! Turning signals into interrupts of the run.

use tracehost_runtime::Interrupts;

/// Whether tracehost was started as by `nohup`, to outlive its terminal.
#[cfg(unix)]
#[expect(unsafe_code)]
fn is_hangup_ignored() -> bool {
    // SAFETY: zeros are a valid `sigaction`, and with no new action the call only writes the current one there.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGHUP, std::ptr::null(), &raw mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}

#[cfg(unix)]
pub fn watch(interrupts: Interrupts) -> std::io::Result<()> {
    use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
    use std::time::{Duration, Instant};
    let mut signals = signal_hook::iterator::Signals::new([SIGINT, SIGTERM])?;
    if !is_hangup_ignored() {
        signals.add_signal(SIGHUP)?;
    }
    std::thread::spawn(move || {
        let mut last = None::<Instant>;
        for signal in signals.forever() {
            // `timeout` and `sudo` pass on a signal that has reached us already.
            let is_echo = last.replace(Instant::now()).is_some_and(|last| last.elapsed() < Duration::from_millis(50));
            if !is_echo && !interrupts.raise(signal == SIGINT) {
                tracehost_base::remove_temporaries();
                drop(signal_hook::low_level::emulate_default_handler(signal));
            }
        }
    });
    Ok(())
}

#[cfg(not(unix))]
pub fn watch(interrupts: Interrupts) -> std::io::Result<()> {
    let pressed = std::sync::Arc::new(std::sync::atomic::AtomicBool::new(false));
    signal_hook::flag::register(signal_hook::consts::SIGINT, pressed.clone())?;
    std::thread::spawn(move || {
        while !pressed.swap(false, std::sync::atomic::Ordering::Relaxed) || interrupts.raise(true) {
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
        tracehost_base::remove_temporaries();
        std::process::exit(130);
    });
    Ok(())
}
