//! Every command but `run`.

use crate::{
    App, completions,
    options::{Common, RunOptions, Targets},
    terminal::table,
};
use anyhow::{Context, Result};
use clap::{Args, Parser, Subcommand};
use serde_json::json;
use std::path::{Path, PathBuf};
use tracehost_packages::{Catalog, Dependency, Package, Reach, Request, author};
use tracehost_pipeline::{Settings, Usage};
use tracehost_runtime::Ui;
use tracehost_target::{Spec, adb::Server};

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
    /// Move pins to the newest versions that tracehost.toml allows
    Update {
        /// Only this plugin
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

#[derive(Args)]
pub struct Wanted {
    /// NAME[@REQ]; with --path it may be left out
    #[arg(required_unless_present = "path")]
    plugin: Option<Request>,
    /// From this .wasm
    #[arg(long, group = "source", value_name = "WASM")]
    path: Option<String>,
    /// From a component that is committed to this repository
    #[arg(long, group = "source", value_name = "URL")]
    git: Option<String>,
    /// From this OCI registry, as HOST[:PORT][/FOLDER]
    #[arg(long, group = "source")]
    registry: Option<String>,
    /// At this git tag
    #[arg(long, group = "reference", requires = "git")]
    tag: Option<String>,
    /// On this git branch
    #[arg(long, group = "reference", requires = "git")]
    branch: Option<String>,
    /// At this git commit
    #[arg(long, group = "reference", requires = "git")]
    rev: Option<String>,
    /// The component's path in the repository, if it has several
    #[arg(long, requires = "git")]
    file: Option<String>,
    /// Accept its permissions without asking
    #[arg(short, long)]
    yes: bool,
}

impl App {
    fn obtain(&self, wanted: Wanted, how: fn(&Catalog, &str, Dependency) -> Result<Package>) -> Result<()> {
        let Wanted { plugin, path, git, registry, tag, branch, rev, file, yes } = wanted;
        let own_name = || {
            Package::open(Path::new(path.as_deref().unwrap_or_default()))
                .map(|package| Request { name: package.manifest.name.clone(), version: None })
        };
        let Request { name, version } = plugin.map_or_else(own_name, Ok)?;
        how(&self.catalog(yes)?, &name, Dependency { version, registry, git, tag, branch, rev, file, path }).map(drop)
    }

    fn list(&self) -> Result<()> {
        let plugins = self.catalog(false)?.list()?;
        let row = |plugin: &tracehost_packages::Listed| {
            let scope = format!("{}{}", plugin.scope, if plugin.shadowed { " (shadowed)" } else { "" });
            let description = if plugin.roles.is_empty() {
                format!("not fetched yet from {}", plugin.source)
            } else {
                plugin.description.clone()
            };
            vec![plugin.name.clone(), plugin.version.clone(), scope, plugin.roles.clone(), description]
        };
        self.terminal.result(&table(&plugins.iter().map(row).collect::<Vec<_>>()), json!(plugins));
        Ok(())
    }

    fn info(&self, wanted: &str) -> Result<()> {
        let package = self.catalog(false)?.find(wanted)?;
        let (manifest, api) = (&package.manifest, tracehost_manifest::section::api_version(&package.bytes));
        let reach = match package.reach {
            _ if !manifest.uses_target() => "none, and it needs none",
            Reach::None => "none granted",
            Reach::Devices => "adb and ssh",
            Reach::Local => "adb, ssh and this machine",
        };
        let facts = [
            ("roles", manifest.roles()),
            ("from", package.origin.clone()),
            ("sha256", package.sha256.clone()),
            ("api", api.as_ref().map(ToString::to_string).unwrap_or_default()),
            ("targets", reach.into()),
        ];
        let rows: Vec<_> = facts
            .into_iter()
            .chain(manifest.permissions.lines().into_iter().map(|line| ("may", line)))
            .map(|(key, value)| vec![key.into(), value])
            .collect();
        let json = json!({
            "name": manifest.name, "version": manifest.version, "description": manifest.description, "roles": manifest.roles(), "origin": package.origin,
            "sha256": package.sha256, "api": api, "reach": package.reach, "permissions": manifest.permissions,
        });
        self.terminal.result(&format!("{}: {}\n{}", package.title(), manifest.description, table(&rows)), json);
        Ok(())
    }

    fn build(&self, manifest: &Path, component: Option<&Path>, output: Option<&Path>) -> Result<PathBuf> {
        let flags =
            [("--locked", self.common.locked), ("--offline", self.common.offline), ("--quiet", self.common.quiet)];
        let flags: Vec<&str> = flags.into_iter().filter(|flag| flag.1).map(|flag| flag.0).collect();
        author::build(manifest, component, output, &flags).inspect(|path| self.terminal.wrote("output", path))
    }

    pub fn command(&self, command: Command) -> Result<()> {
        let (terminal, host) = (&self.terminal, |settings| self.host(self.catalog(false)?, settings));
        match command {
            Command::Run { .. } => return Err(Usage("a plugin's name is missing before `--`".into()).into()),
            Command::Devices => {
                let devices = Server::from_environment()?.devices()?;
                if devices.is_empty() {
                    terminal.message("note", "no adb device is attached; this machine is `--target local`");
                }
                let rows: Vec<_> = devices
                    .iter()
                    .map(|device| vec![device.serial.clone(), device.state.clone(), device.model.clone()])
                    .collect();
                terminal.result(
                    &table(&rows),
                    rows.iter().map(|row| json!({"serial": row[0], "state": row[1], "model": row[2]})).collect(),
                );
            }
            Command::Doctor(targets) => {
                let checks = host(Settings::default())?.doctor(&targets.one_if_any()?.unwrap_or(Spec::Local))?;
                let rows: Vec<_> = checks
                    .iter()
                    .map(|check| {
                        vec![if check.ok { "ok" } else { "no" }.into(), check.subject.clone(), check.finding.clone()]
                    })
                    .collect();
                terminal.result(&table(&rows), json!(checks));
            }
            Command::Restore(targets) => {
                let is_named = !targets.serial.is_empty() || !targets.target.is_empty() || targets.all_devices;
                host(Settings::default())?.restore(&if is_named { targets.named()? } else { Vec::new() })?;
            }
            Command::BinaryCache { input, output, symfs, no_root, targets } => {
                host(Settings { symfs, ..Settings::default() })?.binary_cache(
                    &input,
                    output,
                    targets.one_if_any()?.as_ref(),
                    !no_root,
                )?;
            }
            Command::List => self.list()?,
            Command::Info { plugin } => self.info(&plugin)?,
            Command::Add(wanted) => self.obtain(wanted, Catalog::add)?,
            Command::Install(wanted) => self.obtain(wanted, Catalog::install)?,
            Command::Remove { name } => self.catalog(false)?.remove(&name)?,
            Command::Uninstall { plugin } => self.catalog(false)?.uninstall(&plugin)?,
            Command::Update { name, precise, yes } => self.catalog(yes)?.update(name.as_deref(), precise.as_deref())?,
            Command::Fetch { vendor, yes } => terminal
                .status("Finished", &format!("{} pinned, all at hand", self.catalog(yes)?.fetch(vendor.as_deref())?)),
            Command::Grant { plugin, local, revoke, yes } => {
                let catalog = self.catalog(yes)?;
                let package = catalog.find(&plugin)?;
                catalog.grant(
                    &package,
                    if revoke {
                        Reach::None
                    } else if local {
                        Reach::Local
                    } else {
                        Reach::Devices
                    },
                )?;
                terminal.status(
                    if revoke { "Revoked" } else { "Granted" },
                    &format!("{} (sha256 {})", package.title(), &package.sha256[..12]),
                );
            }
            Command::New { name, collector, sdk_path, sdk_git, .. } => {
                let own = Path::new(env!("CARGO_MANIFEST_DIR"))
                    .ancestors()
                    .nth(2)
                    .map(|checkout| checkout.join("sdk"))
                    .filter(|sdk| sdk.is_dir());
                let sdk = sdk_git.map(author::Sdk::Git).or(sdk_path.or(own).map(author::Sdk::Path));
                author::new(
                    &name,
                    collector,
                    &sdk.ok_or(Usage("the SDK is on no registry: give --sdk-path or --sdk-git".into()))?,
                )?;
                terminal.status(
                    "Created",
                    &format!("{}; there, `cargo test` tests it and `tracehost build` builds it", name.display()),
                );
            }
            Command::Build { manifest, component, output } => {
                drop(self.build(&manifest, component.as_deref(), output.as_deref())?)
            }
            Command::Publish { .. } if self.common.offline => {
                return Err(Usage("`publish` needs the network, which --offline forbids".into()).into());
            }
            Command::Publish { file, registry } => {
                let package =
                    Package::open(&file.map_or_else(|| self.build(Path::new("plugin.toml"), None, None), Ok)?)?;
                terminal.status("Published", &tracehost_packages::publish(&package, &registry)?);
            }
            Command::Completions { shell } => {
                let script = completions::script(shell, &self.catalog(false)?);
                terminal.result(&script, json!(script));
            }
            Command::Wit { folder } => {
                let write = || {
                    std::fs::create_dir(&folder).and_then(|()| {
                        tracehost_wit::FILES.iter().try_for_each(|(name, text)| std::fs::write(folder.join(name), text))
                    })
                };
                write().with_context(|| format!("cannot write {}", folder.display()))?;
                terminal.wrote("output", &folder);
            }
        }
        Ok(())
    }
}
