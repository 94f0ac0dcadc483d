//! OCI registries, in the Wasm artifact layout: the repository is `REGISTRY/NAME`, and the tag is the version.

use crate::{Package, package::MAX_SIZE};
use anyhow::{Context, Result, anyhow, bail, ensure};
use docker_credential::DockerCredential;
use oci_client::{
    Client, Reference,
    client::{ClientConfig, ClientProtocol},
    errors::{OciDistributionError as Error, OciErrorCode as Code},
    secrets::RegistryAuth,
};
use oci_wasm::{WasmClient, WasmConfig};
use semver::Version;
use std::{collections::BTreeSet, net::IpAddr, time::Duration};

const TAGS_PER_PAGE: usize = 100;
const RETRIES: u32 = 3;

pub(crate) struct Repository {
    client: WasmClient,
    runtime: tokio::runtime::Runtime,
    auth: RegistryAuth,
    host: String,
    path: String,
}

#[derive(PartialEq)]
enum Trouble {
    Missing,
    Denied,
    /// It may work if tried again.
    Passing,
    Other,
}

fn trouble(error: &anyhow::Error) -> Trouble {
    let of_status = |status: u16| match status {
        404 => Trouble::Missing,
        401 | 403 => Trouble::Denied,
        408 | 429 | 500.. => Trouble::Passing,
        _ => Trouble::Other,
    };
    match error.downcast_ref::<Error>() {
        Some(Error::AuthenticationFailure(_) | Error::UnauthorizedError { .. }) => Trouble::Denied,
        Some(Error::ImageManifestNotFoundError(_)) => Trouble::Missing,
        Some(Error::RegistryError { envelope, .. }) => match envelope.errors.first().map(|error| &error.code) {
            Some(Code::NameUnknown | Code::ManifestUnknown | Code::NotFound) => Trouble::Missing,
            Some(Code::Unauthorized | Code::Denied) => Trouble::Denied,
            Some(Code::Toomanyrequests) => Trouble::Passing,
            _ => Trouble::Other,
        },
        Some(Error::ServerError { code, .. }) => of_status(*code),
        Some(Error::RequestError(error)) => {
            error.status().map_or(Trouble::Passing, |status| of_status(status.as_u16()))
        }
        Some(Error::DigestError(_) | Error::IoError(_)) => Trouble::Passing,
        _ => Trouble::Other,
    }
}

fn is_loopback(host: &str) -> bool {
    let name = host.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()).map_or(host, |(name, _)| name);
    name == "localhost" || name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

/// A tag cannot hold `+`.
fn tag(version: &Version) -> String {
    version.to_string().replace('+', "_")
}

impl Repository {
    pub fn new(registry: &str, name: &str) -> Result<Self> {
        let is_plain =
            !registry.contains("://") && registry.chars().all(|c| c.is_ascii_alphanumeric() || "./:-_[]".contains(c));
        ensure!(
            is_plain && !registry.is_empty(),
            "`{registry}` is not a registry: write HOST[:PORT][/FOLDER], with no scheme"
        );
        let whole = format!("{}/{name}", registry.trim_end_matches('/'));
        let (host, path) = whole.split_once('/').unwrap_or_default();
        let auth = match docker_credential::get_credential(if host == "docker.io" {
            "https://index.docker.io/v1/"
        } else {
            host
        }) {
            Ok(DockerCredential::UsernamePassword(user, password)) => RegistryAuth::Basic(user, password),
            Ok(DockerCredential::IdentityToken(token)) => RegistryAuth::Basic("<token>".into(), token),
            Err(_) => RegistryAuth::Anonymous,
        };
        let protocol = if is_loopback(host) { ClientProtocol::Http } else { ClientProtocol::Https };
        let limit = |seconds| Some(Duration::from_secs(seconds));
        let config = ClientConfig {
            protocol,
            read_timeout: limit(60),
            connect_timeout: limit(15),
            use_monolithic_push: true,
            ..ClientConfig::default()
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        Ok(Self {
            client: WasmClient::new(Client::try_from(config)?),
            runtime,
            auth,
            host: host.into(),
            path: path.into(),
        })
    }

    fn name(&self) -> String {
        format!("{}/{}", self.host, self.path)
    }

    fn tagged(&self, tag: String) -> Reference {
        Reference::with_tag(self.host.clone(), self.path.clone(), tag)
    }

    /// None: the registry does not have what was asked for.
    fn request<T>(&self, doing: &str, request: impl AsyncFn() -> Result<T>) -> Result<Option<T>> {
        for attempt in 0.. {
            let error = match self.runtime.block_on(request()) {
                Ok(answer) => return Ok(Some(answer)),
                Err(error) => error,
            };
            match trouble(&error) {
                Trouble::Missing => break,
                Trouble::Passing if attempt < RETRIES => std::thread::sleep(Duration::from_millis(200 << attempt)),
                Trouble::Denied => bail!(
                    "cannot {doing} {}: access is denied. To log in, run:\n    docker login {}",
                    self.name(),
                    self.host
                ),
                _ => bail!("cannot {doing} {}: {}", self.name(), error.root_cause()),
            }
        }
        Ok(None)
    }

    pub fn versions(&self) -> Result<Vec<Version>> {
        let mut tags = BTreeSet::new();
        let mut last = None::<String>;
        while tags.len() < 100_000 {
            let page = async || {
                let reference = self.tagged("latest".into());
                match self.client.list_tags(&reference, &self.auth, Some(TAGS_PER_PAGE), last.as_deref()).await {
                    Ok(page) => Ok(page.tags),
                    // Registries written in Go, such as ghcr.io, give an empty list as null. The client refuses that.
                    Err(Error::JsonError(error))
                        if error.to_string().starts_with("invalid type: null, expected a seq") =>
                    {
                        Ok(Vec::new())
                    }
                    Err(error) => Err(error.into()),
                }
            };
            let page = self.request("list", page)?.unwrap_or_default();
            let known = tags.len();
            last = page.last().cloned();
            tags.extend(page);
            // A registry may cut pages shorter than asked, or ignore paging, so only a page with no news is the end.
            if tags.len() == known {
                break;
            }
        }
        ensure!(!tags.is_empty(), "there is no {}", self.name());
        Ok(tags.iter().filter_map(|tag| tag.replace('_', "+").parse().ok()).collect())
    }

    /// The package, and its OCI manifest's digest. With `digest`, the tag is not consulted.
    pub fn pull(&self, version: &Version, digest: Option<&str>) -> Result<(Package, String)> {
        let reference = digest.map_or_else(
            || self.tagged(tag(version)),
            |digest| Reference::with_digest(self.host.clone(), self.path.clone(), digest.into()),
        );
        let pull = async || {
            let (manifest, digest) = self.client.pull_image_manifest(&reference, &self.auth).await?;
            ensure!(
                manifest.layers.iter().all(|layer| layer.size as u64 <= MAX_SIZE),
                "it is above the limit of {} MiB",
                MAX_SIZE >> 20
            );
            let image = self.client.pull(&reference.clone_with_digest(digest.clone()), &self.auth).await?;
            Ok((image.layers.first().context("it has no layer")?.data.to_vec(), digest))
        };
        let (bytes, digest) =
            self.request("download", pull)?.ok_or_else(|| anyhow!("{} has no version {version}", self.name()))?;
        Ok((Package::new(bytes, &format!("{}:{version}", self.name()))?, digest))
    }
}

/// Uploads a plugin, unless its version is there already. Gives the reference that it now has.
pub fn publish(package: &Package, registry: &str) -> Result<String> {
    let repository = Repository::new(registry, &package.manifest.name)?;
    let client = &repository.client;
    let auth = &repository.auth;
    let reference = repository.tagged(tag(&package.manifest.version));
    let existing = repository.request("publish to", async || Ok(client.pull_manifest(&reference, auth).await?))?;
    ensure!(
        existing.is_none(),
        "{} is already in {registry}, and a published version is never replaced: raise `version` in plugin.toml",
        package.title()
    );
    let push = async || {
        let (config, layer) = WasmConfig::from_raw_component(package.bytes.to_vec(), None)?;
        client.push(&reference, auth, layer, config, None).await
    };
    repository
        .request("publish to", push)?
        .with_context(|| format!("{} does not exist, and the registry will not create it", repository.name()))?;
    Ok(reference.to_string())
}

#[cfg(test)]
mod tests {
    use super::is_loopback;

    #[test]
    fn only_loopback_is_spoken_to_without_tls() {
        assert!(["localhost", "localhost:5000", "127.0.0.1:5000", "[::1]:5000"].into_iter().all(is_loopback));
        assert!(!["localhost.example.com", "127.0.0.1.example.com:5000", "192.0.2.1"].into_iter().any(is_loopback));
    }
}
