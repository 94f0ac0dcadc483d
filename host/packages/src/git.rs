//! Components that are committed to a git repository. Nothing is checked out, so nothing in it can run.

use crate::{Package, package::MAX_SIZE};
use anyhow::{Context, Result, bail, ensure};
use std::{
    path::Path,
    process::{Command, Stdio},
};

/// A bare repository that holds what was fetched, and goes away with this value.
pub(crate) struct Fetched {
    folder: tracehost_base::TempFolder,
    url: String,
    pub commit: String,
}

/// `base` is where a relative URL starts.
fn git(folder: &Path, base: &Path, arguments: &[&str]) -> Result<Vec<u8>> {
    let settings = [
        "protocol.ext.allow=never",
        "http.lowSpeedLimit=1",
        "http.lowSpeedTime=60",
        "gc.auto=0",
        "maintenance.auto=false",
    ];
    let mut command = Command::new("git");
    command
        .current_dir(base)
        .arg("--git-dir")
        .arg(folder)
        .args(settings.into_iter().flat_map(|setting| ["-c", setting]));
    let output = command
        .env_remove("GIT_WORK_TREE")
        .args(arguments)
        .stdin(Stdio::null())
        .output()
        .context("cannot run git: install it")?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(output.stdout)
}

impl Fetched {
    pub fn new(url: &str, reference: Option<(&str, &str)>, base: &Path) -> Result<Self> {
        let folder = tracehost_base::TempFolder::new(&std::env::temp_dir())?;
        let git = |arguments: &[&str]| git(folder.path(), base, arguments);
        let fetch = || {
            git(&["init", "--quiet", "--bare", "--template="])?;
            let wanted = match reference {
                Some(("tag", tag)) => format!("refs/tags/{tag}"),
                Some(("branch", branch)) => format!("refs/heads/{branch}"),
                Some((_, commit)) => commit.into(),
                None => "HEAD".into(),
            };
            // Not every server gives out a single commit, and none gives one by a short name.
            let found = match git(&["fetch", "--quiet", "--depth=1", "--no-tags", "--", url, &wanted]) {
                Ok(_) => "FETCH_HEAD",
                Err(_) => git(&[
                    "fetch",
                    "--quiet",
                    "--",
                    url,
                    "+refs/heads/*:refs/heads/*",
                    "+refs/tags/*:refs/tags/*",
                    "+HEAD:refs/default",
                ])
                .map(|_| if reference.is_some() { &wanted } else { "refs/default" })?,
            };
            git(&["rev-parse", "--quiet", "--verify", "--end-of-options", &format!("{found}^{{commit}}")])
                .ok()
                .with_context(|| format!("it has no {wanted}"))
        };
        let commit = String::from_utf8(fetch().with_context(|| format!("cannot fetch {url}"))?)?.trim().into();
        Ok(Self { folder, url: url.into(), commit })
    }

    /// The component at `file`, or else the only one whose manifest has this name.
    pub fn package(&self, name: &str, file: Option<&str>) -> Result<Package> {
        let git = |arguments: &[&str]| git(self.folder.path(), self.folder.path(), arguments);
        let listing = String::from_utf8_lossy(&git(&["ls-tree", "-r", "-z", "--long", &self.commit])?).into_owned();
        let mut found = Vec::<Package>::new();
        let mut problem = None;
        for (fields, path) in listing.split('\0').filter_map(|line| line.split_once('\t')) {
            let [_, "blob", object, size] = fields.split_whitespace().collect::<Vec<_>>()[..] else { continue };
            if file.map_or(path.ends_with(".wasm"), |file| file == path)
                && size.parse().is_ok_and(|size: u64| size <= MAX_SIZE)
            {
                match Package::new(git(&["cat-file", "blob", object])?, &format!("{path} in {}", self.url))
                    .and_then(|package| package.named(name, None))
                {
                    Ok(package) if found.iter().all(|other| other.sha256 != package.sha256) => found.push(package),
                    Ok(_) => {}
                    Err(error) => problem = Some(error),
                }
            }
        }
        match (found.pop(), problem) {
            (Some(package), _) if found.is_empty() => Ok(package),
            (Some(_), _) => bail!("{} has several components of `{name}`: name one with `file`", self.url),
            (None, Some(problem)) => Err(problem),
            (None, None) => bail!(
                "{} has no {}. Nothing from git is built, so its author must commit what `tracehost build` makes",
                self.url,
                file.unwrap_or(".wasm")
            ),
        }
    }
}
