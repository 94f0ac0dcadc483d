//! OCI registries, in the Wasm artifact layout: the repository is `REGISTRY/NAME`, and the tag is the version.

mod client;

use crate::{
    Package,
    package::{MAX_SIZE, sha256},
};
use anyhow::{Context, Result, anyhow, bail, ensure};
use client::{Access, Client, MAX_DOCUMENT, Trouble};
use semver::Version;
use serde::{Deserialize, Serialize};
use std::{collections::BTreeSet, time::SystemTime};
use tracehost_manifest::section;

const TAGS_PER_PAGE: usize = 100;
const MAX_TAGS: usize = 100_000;
const MANIFEST_TYPE: &str = "application/vnd.oci.image.manifest.v1+json";
const CONFIG_TYPE: &str = "application/vnd.wasm.config.v0+json";
const LAYER_TYPE: &str = "application/wasm";

pub(crate) struct Repository {
    client: Client,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ImageManifest {
    schema_version: u32,
    media_type: Option<String>,
    config: Descriptor,
    layers: Vec<Descriptor>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Descriptor {
    media_type: String,
    digest: String,
    size: u64,
}

impl Descriptor {
    fn of(media_type: &str, bytes: &[u8]) -> Self {
        Self { media_type: media_type.into(), digest: digest_of(bytes), size: bytes.len() as u64 }
    }
}

#[derive(Deserialize)]
struct TagList {
    /// Registries written in Go, such as ghcr.io, give an empty list as null.
    tags: Option<Vec<String>>,
}

fn digest_of(bytes: &[u8]) -> String {
    format!("sha256:{}", sha256(bytes))
}

/// A tag cannot hold `+`.
fn tag(version: &Version) -> String {
    version.to_string().replace('+', "_")
}

/// The layout's description of a component.
fn config_of(component: &[u8]) -> Result<Vec<u8>> {
    let interfaces = section::interfaces(component).map_err(anyhow::Error::msg)?;
    Ok(serde_json::to_vec(&serde_json::json!({
        "created": humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
        "architecture": "wasm",
        "os": "wasip2",
        "layerDigests": [digest_of(component)],
        "component": {"imports": interfaces.imports, "exports": interfaces.exports},
    }))?)
}

impl Repository {
    pub fn new(registry: &str, name: &str) -> Result<Self> {
        Self::with_access(registry, name, Access::Pull)
    }

    fn with_access(registry: &str, name: &str, access: Access) -> Result<Self> {
        let is_plain =
            !registry.contains("://") && registry.chars().all(|c| c.is_ascii_alphanumeric() || "./:-_[]".contains(c));
        ensure!(
            is_plain && !registry.is_empty(),
            "`{registry}` is not a registry: write HOST[:PORT][/FOLDER], with no scheme"
        );
        let whole = format!("{}/{name}", registry.trim_end_matches('/'));
        let (host, path) = whole.split_once('/').unwrap_or_default();
        Ok(Self { client: Client::new(host, path, access) })
    }

    fn tags_after(&self, last: Option<&str>) -> Result<Vec<String>> {
        let encoded = |last| percent_encoding::utf8_percent_encode(last, percent_encoding::NON_ALPHANUMERIC);
        let start = last.map(|last| format!("&last={}", encoded(last))).unwrap_or_default();
        let page = client::read(self.client.get(&format!("tags/list?n={TAGS_PER_PAGE}{start}"))?, MAX_DOCUMENT)?;
        let TagList { tags } = serde_json::from_slice(&page).context("its answer is no list of tags")?;
        Ok(tags.unwrap_or_default())
    }

    pub fn versions(&self) -> Result<Vec<Version>> {
        let mut tags = BTreeSet::new();
        let mut last = None::<String>;
        while tags.len() < MAX_TAGS {
            let page = self.client.attempt("list", || self.tags_after(last.as_deref()))?.unwrap_or_default();
            let known = tags.len();
            last = page.last().cloned();
            tags.extend(page);
            // A registry may cut pages shorter than asked, or ignore paging, so only a page with no news is the end.
            if tags.len() == known {
                break;
            }
        }
        ensure!(!tags.is_empty(), "there is no {}", self.client.name());
        Ok(tags.iter().filter_map(|tag| tag.replace('_', "+").parse().ok()).collect())
    }

    /// The bytes at `route`, which must have `digest` if there is one.
    fn download(&self, route: &str, digest: Option<&str>, limit: u64) -> Result<Vec<u8>> {
        let bytes = client::read(self.client.get(route)?, limit)?;
        if let Some(digest) = digest
            && digest != digest_of(&bytes)
        {
            bail!(Trouble::Passing(format!("what the registry sent does not have the digest {digest}")));
        }
        Ok(bytes)
    }

    /// The component, and its OCI manifest's digest.
    fn download_component(&self, version: &Version, digest: Option<&str>) -> Result<(Vec<u8>, String)> {
        let reference = digest.map_or_else(|| tag(version), String::from);
        let text = self.download(&format!("manifests/{reference}"), digest, MAX_DOCUMENT)?;
        let manifest: ImageManifest = serde_json::from_slice(&text).context("it has no OCI image manifest")?;
        let layer = match &manifest.layers[..] {
            [layer] if layer.media_type == LAYER_TYPE && manifest.config.media_type == CONFIG_TYPE => layer,
            _ => bail!("it is not a WebAssembly artifact, which has one layer, of the type {LAYER_TYPE}"),
        };
        ensure!(layer.size <= MAX_SIZE, "it is above the limit of {} MiB", MAX_SIZE >> 20);
        let is_sha256 = layer.digest.strip_prefix("sha256:").is_some_and(|digits| hex::decode(digits).is_ok());
        ensure!(is_sha256, "its layer has no SHA-256 digest");
        let component = self.download(&format!("blobs/{}", layer.digest), Some(&layer.digest), layer.size)?;
        Ok((component, digest_of(&text)))
    }

    /// The package, and its OCI manifest's digest. With `digest`, the tag is not consulted.
    pub fn pull(&self, version: &Version, digest: Option<&str>) -> Result<(Package, String)> {
        let name = self.client.name();
        let found = self.client.attempt("download", || self.download_component(version, digest))?;
        let (bytes, digest) = found.ok_or_else(|| anyhow!("{name} has no version {version}"))?;
        Ok((Package::new(bytes, &format!("{name}:{version}"))?, digest))
    }

    fn push(&self, tag: &str, component: &[u8]) -> Result<()> {
        let config = config_of(component)?;
        let manifest = ImageManifest {
            schema_version: 2,
            media_type: Some(MANIFEST_TYPE.into()),
            config: Descriptor::of(CONFIG_TYPE, &config),
            layers: vec![Descriptor::of(LAYER_TYPE, component)],
        };
        self.client.upload(&manifest.layers[0].digest, component)?;
        self.client.upload(&manifest.config.digest, &config)?;
        self.client.put(&format!("manifests/{tag}"), MANIFEST_TYPE, &serde_json::to_vec(&manifest)?)
    }
}

/// Uploads a plugin, unless its version is there already. Gives the reference that it now has.
pub fn publish(package: &Package, registry: &str) -> Result<String> {
    let repository = Repository::with_access(registry, &package.manifest.name, Access::Push)?;
    let client = &repository.client;
    let tag = tag(&package.manifest.version);
    let existing = client.attempt("publish to", || client.get(&format!("manifests/{tag}")))?;
    ensure!(
        existing.is_none(),
        "{} is already in {registry}, and a published version is never replaced: raise `version` in plugin.toml",
        package.title()
    );
    let component = package.bytes()?;
    client
        .attempt("publish to", || repository.push(&tag, &component))?
        .with_context(|| format!("{} does not exist, and the registry will not create it", client.name()))?;
    Ok(format!("{}:{tag}", client.name()))
}
