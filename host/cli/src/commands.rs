//! Doing every command but `run`.

use crate::{
    App, Consent, completions,
    grammar::{CacheAction, Command, Wanted},
    options::Targets,
    terminal::{columns, megabytes},
};
use anyhow::{Context, Result, ensure};

use serde_json::json;
use std::path::{Path, PathBuf};
use tracehost_packages::{Catalog, Dependency, Home, Package, Reach, Request, author};
use tracehost_pipeline::{Settings, Usage, cache};
use tracehost_runtime::Ui;
use tracehost_target::{Spec, adb::Server};

impl App {
    fn obtain(&self, wanted: Wanted, how: fn(&Catalog, &str, Dependency) -> Result<Package>) -> Result<()> {
        let Wanted { plugin, path, git, registry, tag, branch, rev, file, yes } = wanted;
        let own_name = || {
            Package::open(Path::new(path.as_deref().unwrap_or_default()))
                .map(|package| Request { name: package.manifest.name.clone(), version: None })
        };
        let Request { name, version } = plugin.map_or_else(own_name, Ok)?;
        how(
            &self.unchecked_catalog(Consent::from_yes_flag(yes))?,
            &name,
            Dependency { version, registry, git, tag, branch, rev, file, path },
        )
        .map(drop)
    }

    fn list(&self) -> Result<()> {
        let plugins = self.catalog(Consent::Ask)?.list()?;
        let row = |plugin: &tracehost_packages::Listed| {
            let scope = format!("{}{}", plugin.scope, if plugin.shadowed { " (shadowed)" } else { "" });
            let description = if plugin.roles.is_empty() {
                format!("not fetched yet from {}", plugin.source)
            } else {
                plugin.description.clone()
            };
            vec![plugin.name.clone(), plugin.version.clone(), scope, plugin.roles.clone(), description]
        };
        self.terminal.result(&columns(&plugins.iter().map(row).collect::<Vec<_>>()), json!(plugins));
        Ok(())
    }

    fn info(&self, wanted: &str) -> Result<()> {
        let package = self.catalog(Consent::Ask)?.find(wanted)?;
        let manifest = &package.manifest;
        let api = tracehost_manifest::section::api_version(&package.bytes()?);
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
        self.terminal.result(&format!("{}: {}\n{}", package.title(), manifest.description, columns(&rows)), json);
        Ok(())
    }

    fn build(&self, manifest: &Path, component: Option<&Path>, output: Option<&Path>) -> Result<PathBuf> {
        let flags =
            [("--locked", self.common.locked), ("--offline", self.common.offline), ("--quiet", self.common.quiet)];
        let flags: Vec<&str> = flags.into_iter().filter(|(_, is_set)| *is_set).map(|(flag, _)| flag).collect();
        let path = author::build(manifest, component, output, &flags)?;
        self.terminal.wrote("output", &path);
        Ok(path)
    }

    fn devices(&self) -> Result<()> {
        let devices = Server::from_environment()?.devices()?;
        if devices.is_empty() {
            self.terminal.message("note", "no adb device is attached; this machine is `--target local`");
        }
        let rows: Vec<_> = devices.into_iter().map(|device| vec![device.serial, device.state, device.model]).collect();
        let json = rows.iter().map(|row| json!({"serial": row[0], "state": row[1], "model": row[2]})).collect();
        self.terminal.result(&columns(&rows), json);
        Ok(())
    }

    fn doctor(&self, targets: &Targets) -> Result<()> {
        let host = self.host(self.catalog(Consent::Ask)?, Settings::default())?;
        let checks = host.doctor(&targets.one_if_any()?.unwrap_or(Spec::Local))?;
        let rows: Vec<_> = checks
            .iter()
            .map(|check| vec![if check.ok { "ok" } else { "no" }.into(), check.subject.clone(), check.finding.clone()])
            .collect();
        self.terminal.result(&columns(&rows), json!(checks));
        Ok(())
    }

    fn grant(&self, plugin: &str, reach: Reach, yes: bool) -> Result<()> {
        let catalog = self.catalog(Consent::from_yes_flag(yes))?;
        let package = catalog.find(plugin)?;
        catalog.grant(&package, reach)?;
        let verb = if reach == Reach::None { "Revoked" } else { "Granted" };
        self.terminal.status(verb, &format!("{} (sha256 {})", package.title(), &package.sha256[..12]));
        Ok(())
    }

    fn cache(&self, action: Option<CacheAction>) -> Result<()> {
        let home = Home::locate()?;
        if let Some(CacheAction::Clean) = action {
            self.terminal.status("Removed", &megabytes(cache::prune(&home, 0)?));
            return Ok(());
        }
        let caches = cache::usage(&home);
        let limit = cache::limit()?;
        let row = |cache: &cache::Usage| {
            vec![cache.name.into(), megabytes(cache.bytes), format!("{} files", cache.files), cache.holds.into()]
        };
        let text = format!(
            "{}They are in {}, and kept under {} MiB in all ($TRACEHOST_CACHE_SIZE).\n",
            columns(&caches.iter().map(row).collect::<Vec<_>>()),
            home.cache.display(),
            limit >> 20
        );
        self.terminal.result(&text, json!({"caches": caches, "limit": limit}));
        Ok(())
    }

    fn new_plugin(&self, name: &Path, template: &author::Template, sdk: Option<author::Sdk>) -> Result<()> {
        let checkout = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2);
        let own = checkout.map(|checkout| checkout.join("sdk")).filter(|sdk| sdk.is_dir());
        let sdk = sdk.or(own.map(author::Sdk::Path));
        let sdk = sdk.ok_or(Usage("the SDK is on no registry: give --sdk-path or --sdk-git".into()))?;

        author::new(name, template, &sdk)?;
        let next = format!("{}; there, `cargo test` tests it and `tracehost build` builds it", name.display());
        self.terminal.status("Created", &next);
        Ok(())
    }

    fn publish(&self, file: Option<PathBuf>, registry: &str) -> Result<()> {
        ensure!(!self.common.offline, Usage("`publish` needs the network, which --offline forbids".into()));
        let file = match file {
            Some(file) => file,
            None => self.build(Path::new("plugin.toml"), None, None)?,
        };
        self.terminal.status("Published", &tracehost_packages::publish(&Package::open(&file)?, registry)?);
        Ok(())
    }

    fn wit(&self, folder: &Path) -> Result<()> {
        let writing = || format!("cannot write {}", folder.display());
        std::fs::create_dir(folder).with_context(writing)?;
        for (name, text) in tracehost_wit::FILES.iter() {
            std::fs::write(folder.join(name), text).with_context(writing)?;
        }
        self.terminal.wrote("output", folder);
        Ok(())
    }

    pub fn command(&self, command: Command) -> Result<()> {
        let terminal = &self.terminal;
        let host = |settings| self.host(self.catalog(Consent::Ask)?, settings);
        match command {
            Command::Run { .. } => return Err(Usage("a plugin's name is missing before `--`".into()).into()),
            Command::Devices => self.devices()?,
            Command::Doctor(targets) => self.doctor(&targets)?,
            Command::Restore(targets) => {
                let is_named = !targets.serial.is_empty() || !targets.target.is_empty() || targets.all_devices;
                // No state of a project may keep a device from being restored.
                let host = self.host(self.unchecked_catalog(Consent::Ask)?, Settings::default())?;
                host.restore(&if is_named { targets.named()? } else { Vec::new() })?;
            }
            Command::BinaryCache { input, output, symfs, no_root, targets } => {
                let host = host(Settings { symfs, ..Settings::default() })?;
                host.binary_cache(&input, output, targets.one_if_any()?.as_ref(), !no_root)?;
            }
            Command::Pack { capture, output, force } => {
                host(Settings { force, ..Settings::default() })?.pack(&capture, output)?;
            }
            Command::List => self.list()?,
            Command::Info { plugin } => self.info(&plugin)?,
            Command::Add(wanted) => self.obtain(wanted, Catalog::add)?,
            Command::Install(wanted) => self.obtain(wanted, Catalog::install)?,
            Command::Remove { name } => self.unchecked_catalog(Consent::Ask)?.remove(&name)?,
            Command::Uninstall { plugin } => self.unchecked_catalog(Consent::Ask)?.uninstall(&plugin)?,
            Command::Update { name, precise, yes } => {
                self.unchecked_catalog(Consent::from_yes_flag(yes))?.update(name.as_deref(), precise.as_deref())?
            }
            Command::Fetch { vendor, yes } => {
                let count = self.unchecked_catalog(Consent::from_yes_flag(yes))?.fetch(vendor.as_deref())?;
                terminal.status("Finished", &format!("{count} pinned, all on this machine"));
            }
            Command::Grant { plugin, revoke: true, yes, .. } => self.grant(&plugin, Reach::None, yes)?,
            Command::Grant { plugin, local: true, yes, .. } => self.grant(&plugin, Reach::Local, yes)?,
            Command::Grant { plugin, yes, .. } => self.grant(&plugin, Reach::Devices, yes)?,
            Command::Trust { folder, revoke } => {
                Home::locate()?.trust(&folder, !revoke)?;
                terminal.status(if revoke { "Revoked" } else { "Trusted" }, &folder.display().to_string());
            }
            Command::Cache { action } => self.cache(action)?,
            Command::New { name, collector, sdk_path, sdk_git, .. } => {
                let template = if collector { author::Template::COLLECTOR } else { author::Template::EXPORTER };
                self.new_plugin(&name, &template, sdk_git.map(author::Sdk::Git).or(sdk_path.map(author::Sdk::Path)))?
            }
            Command::Build { manifest, component, output } => {
                self.build(&manifest, component.as_deref(), output.as_deref())?;
            }
            Command::Publish { file, registry } => self.publish(file, &registry)?,
            Command::Completions { shell } => {
                let script = completions::script(shell, &self.unchecked_catalog(Consent::Ask)?);
                terminal.result(&script, json!(script));
            }
            Command::Wit { folder } => self.wit(&folder)?,
        }
        Ok(())
    }
}
