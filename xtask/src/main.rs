//! Development tasks: `cargo xtask --help`.

mod bench;
mod device;
mod plugins;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use std::{
    path::{Path, PathBuf},
    process::Command,
};

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Rebuild the built-in plugins' committed components
    Plugins,
    /// Boot the test device, and run a command or a shell that can reach it
    Device {
        /// [default: $SHELL]
        #[arg(last = true)]
        command: Vec<String>,
    },
    /// Run the device suite on the test device
    DeviceTest {
        /// For the test harness, such as part of a test's name
        #[arg(allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
    /// Time tracehost beside its peers
    Bench {
        /// Which groups [default: all]
        #[arg(value_enum)]
        groups: Vec<bench::Group>,
    },
}

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap_or(Path::new(".")).into()
}

fn run(command: &mut Command) -> Result<()> {
    let status = command.status().with_context(|| format!("cannot run {}", command.get_program().display()))?;
    ensure!(status.success(), "{command:?} ended with {status}");
    Ok(())
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::Plugins => plugins::build(),
        Task::Device { command } => device::with_guest(&command),
        Task::DeviceTest { arguments } => device::test(&arguments),
        Task::Bench { groups } => bench::run_groups(&groups),
    }
}
