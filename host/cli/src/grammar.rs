//! The commands and their options, as clap parses them.

use crate::options::{Common, RunOptions, Targets};
use clap::{Args, Parser, Subcommand};
use std::path::PathBuf;
use tracehost_packages::Request;

const EXAMPLES: &str = "Examples:
  tracehost run perf + report + flamegraph -o app.svg -- ./app
  tracehost run perf + ftrace sched gfx + perfetto -s SERIAL --duration 10s
  tracehost run flamegraph -i perf.data --symfs out/symbols

`tracehost list` shows the plugins, and `tracehost run PLUGIN --help` their options.";

/// Record Linux and Android systems and export the result, through WebAssembly plugins
#[derive(Parser)]
#[command(name = "tracehost", version, after_help = EXAMPLES, arg_required_else_help = true)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    common: Common,
}

#[derive(Subcommand)]
pub enum Command {
    /// Record with collectors, and write the result out with exporters
    #[command(override_usage = "tracehost run PLUGIN[@REQ] [args] [+ PLUGIN [args]]... [-- COMMAND...]", after_help = EXAMPLES)]
    Run {
        /// A plugin's name, or the path of a .wasm
        plugin: String,
        #[command(flatten)]
        options: RunOptions,
    },
    /// List the attached adb devices
    Devices,
    /// Say what a target can record, and how to fix what it cannot
    Doctor(Targets),
    /// Undo what runs that died have left on targets
    Restore(Targets),
    /// Gather the binaries that a recording needs into a folder
    BinaryCache {
        /// A recording or a capture
        #[arg(short, long, value_name = "PATH", default_value = "perf.data")]
        input: Vec<PathBuf>,
        /// The folder [default: a capture's own, else binary_cache]
        #[arg(short, long, value_name = "DIR")]
        output: Option<PathBuf>,
        /// A folder of the target's binaries; may be repeated
        #[arg(long, value_name = "DIR")]
        symfs: Vec<PathBuf>,
        /// Do not ask the target for root
        #[arg(long)]
        no_root: bool,
        #[command(flatten)]
        targets: Targets,
    },
    /// Write a capture and its binaries as one compressed file, which -i reads
    Pack {
        /// The capture's folder
        capture: PathBuf,
        /// The file [default: the capture's name with .tar.zst]
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
        /// Replace the file if it exists
        #[arg(long)]
        force: bool,
    },
    /// List the plugins, and which of each name wins
    List,
    /// Show a plugin's version, origin and permissions
    Info {
        /// NAME[@REQ], or the path of a .wasm
        plugin: String,
    },
    /// Pin a plugin in tracehost.toml and tracehost.lock
    Add(Wanted),
    /// Take a plugin out of the project
    Remove {
        /// The plugin
        name: String,
    },
    /// Move pins to the newest versions that tracehost.toml allows, and the project to this tracehost
    Update {
        /// Only this plugin, or `tracehost` for only the host and its built-in plugins
        name: Option<String>,
        /// Exactly this version, or for git, this commit
        #[arg(long, requires = "name", value_name = "VERSION")]
        precise: Option<String>,
        /// Accept permissions without asking
        #[arg(short, long)]
        yes: bool,
    },
    /// Bring the project's plugins to this machine
    Fetch {
        /// Also copy them into this folder, for machines with no network
        #[arg(long, value_name = "DIR")]
        vendor: Option<PathBuf>,
        /// Accept permissions without asking
        #[arg(short, long)]
        yes: bool,
    },
    /// Install a plugin for this user
    Install(Wanted),
    /// Remove a plugin that this user installed
    Uninstall {
        /// NAME[@REQ]
        plugin: Request,
    },
    /// Let exactly this build of a plugin act on devices, or on this machine
    Grant {
        /// NAME[@REQ], or the path of a .wasm
        plugin: String,
        /// On this machine too
        #[arg(long)]
        local: bool,
        /// Take the grant back
        #[arg(long, conflicts_with = "local")]
        revoke: bool,
        /// Accept its permissions without asking
        #[arg(short, long)]
        yes: bool,
    },
    /// Obey a project that another user owns
    Trust {
        /// The folder of its tracehost.toml
        #[arg(default_value = ".")]
        folder: PathBuf,
        /// Ignore it again
        #[arg(long)]
        revoke: bool,
    },
    /// Show the size of the caches, or empty them
    Cache {
        #[command(subcommand)]
        action: Option<CacheAction>,
    },
    /// Make a plugin's crate
    New {
        /// Its folder, whose last part names it
        name: PathBuf,
        /// One that records
        #[arg(long, required_unless_present = "exporter", conflicts_with = "exporter")]
        collector: bool,
        /// One that writes recordings out
        #[arg(long)]
        exporter: bool,
        /// Take the SDK from this checkout of tracehost [default: the one that this was built from]
        #[arg(long, value_name = "DIR")]
        sdk_path: Option<PathBuf>,
        /// Take the SDK from this git repository
        #[arg(long, value_name = "URL", conflicts_with = "sdk_path")]
        sdk_git: Option<String>,
    },
    /// Make a plugin's one .wasm, with its manifest inside
    Build {
        /// Its manifest
        #[arg(long, value_name = "FILE", default_value = "plugin.toml")]
        manifest: PathBuf,
        /// Use what another toolchain built, and do not run cargo
        #[arg(long, value_name = "WASM")]
        component: Option<PathBuf>,
        /// Where to write it [default: NAME.wasm beside the manifest]
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Upload a plugin to an OCI registry
    Publish {
        /// The .wasm [default: what `tracehost build` makes here]
        file: Option<PathBuf>,
        /// HOST[:PORT][/FOLDER]
        #[arg(long)]
        registry: String,
    },
    /// Print a shell's completion script, with the options of the plugins
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Write the plugin API's WIT files, for toolchains other than Rust's
    Wit {
        /// The folder to make
        folder: PathBuf,
    },
}

#[derive(Subcommand)]
pub enum CacheAction {
    /// Remove everything from the caches. It is made or fetched again when it is needed
    Clean,
}

#[derive(Args)]
pub struct Wanted {
    /// NAME[@REQ]; with --path it may be left out
    #[arg(required_unless_present = "path")]
    pub plugin: Option<Request>,
    /// From this .wasm
    #[arg(long, group = "source", value_name = "WASM")]
    pub path: Option<String>,
    /// From a component that is committed to this repository
    #[arg(long, group = "source", value_name = "URL")]
    pub git: Option<String>,
    /// From this OCI registry, as HOST[:PORT][/FOLDER]
    #[arg(long, group = "source")]
    pub registry: Option<String>,
    /// At this git tag
    #[arg(long, group = "reference", requires = "git")]
    pub tag: Option<String>,
    /// On this git branch
    #[arg(long, group = "reference", requires = "git")]
    pub branch: Option<String>,
    /// At this git commit
    #[arg(long, group = "reference", requires = "git")]
    pub rev: Option<String>,
    /// The component's path in the repository, if it has several
    #[arg(long, requires = "git")]
    pub file: Option<String>,
    /// Accept its permissions without asking
    #[arg(short, long)]
    pub yes: bool,
}
