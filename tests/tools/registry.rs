use crate::{EXAMPLE, support::*};
use std::net::TcpStream;

/// Debian's docker-registry, on loopback. With a password, the user `lab` has the password `secret`.
pub struct Registry {
    pub address: String,
    _server: Running,
}

impl Registry {
    pub fn start(sandbox: &Sandbox, has_password: bool) -> Self {
        let address = format!("127.0.0.1:{}", free_port());
        let mut config =
            format!("version: 0.1\nstorage: {{filesystem: {{rootdirectory: served}}}}\nhttp: {{addr: '{address}'}}\n");
        if has_password {
            sandbox.sh("htpasswd -Bbc users lab secret");
            config += "auth: {htpasswd: {realm: test, path: users}}\n";
        }
        let server = Running::start(
            sandbox.write("registry.yml", config).program("docker-registry").args(["serve", "registry.yml"]),
        );
        eventually("the registry", || TcpStream::connect(&address).is_ok());
        Self { address, _server: server }
    }

    fn publish(&self, sandbox: &Sandbox, version: &str) -> Ran {
        sandbox
            .variant("tests/frozen/top.wasm", "top.wasm", |text| text.replace("0.1.0", version))
            .run(&format!("publish top.wasm --registry {}/acme", self.address))
    }
}

#[test]
fn versions_are_chosen_by_semver_among_many_tags_and_never_replaced() {
    let sandbox = Sandbox::new();
    let registry = Registry::start(&sandbox, false);
    for version in ["1.2.0", "1.3.0-rc.1", "2.0.0"].iter() {
        drop(registry.publish(&sandbox, version).ok());
    }
    registry.publish(&sandbox, "1.2.0").ends(1, "never replaced");
    sandbox.sh("cd served/docker/registry/v2/repositories/acme/top/_manifests/tags; for n in $(seq 250); do cp -r 1.2.0 0.0.$n; done");
    let add = |wanted: &str| sandbox.run(&format!("add {wanted} --registry {}/acme", registry.address));
    add("top@1").ends(0, "top 1.2.0");
    registry.publish(&sandbox, "1.4.0").ok();
    sandbox.run("info top").ok().prints("1.2.0");
    sandbox.run("update --offline").ends(1, "--offline");
    sandbox.run("update --locked").ends(1, "1.4.0");
    sandbox.run("update").ends(0, "-> top 1.4.0");
    sandbox.run("update top --precise 1.2.0").ends(0, "-> top 1.2.0");
    add("top@1.3.0-rc").ends(0, "top 1.4.0");
    add("top@=1.3.0-rc.1").ends(0, "top 1.3.0-rc.1");
    add("top@3").ends(1, "the newest are 2.0.0");
    add("top@=0.0.7").ends(1, "calls itself `top 1.2.0`");
    add("absent").ends(1, "there is no");
}

#[test]
fn a_password_comes_from_dockers_own_file() {
    let sandbox = Sandbox::new();
    let registry = Registry::start(&sandbox, true);
    registry.publish(&sandbox, "1.0.0").ends(1, &format!("docker login {}", registry.address));
    let login = serde_json::json!({"auths": {&registry.address: {"auth": "bGFiOnNlY3JldA=="}}});
    registry.publish(sandbox.write("docker/config.json", login.to_string()), "1.0.0").ok();
    sandbox.run(&format!("install top --registry {}/acme", registry.address)).ok();
    sandbox.run(&format!("run top {EXAMPLE}")).ok().prints("checksum");
}

#[test]
fn a_race_on_an_empty_store_a_damaged_entry_and_a_damaged_download_all_end_well() {
    let sandbox = Sandbox::new();
    let registry = Registry::start(&sandbox, false);
    let run = format!("run top --locked {EXAMPLE}");
    registry.publish(&sandbox, "1.0.0").ok();
    sandbox.sh(&format!("tracehost add top --registry {}/acme; rm -r home/store", registry.address));
    let runs: Vec<Running> = (0..8).map(|_| sandbox.start(&run)).collect();
    for run in runs {
        drop(run.finish().ok().prints("checksum"));
    }

    sandbox.sh("truncate -s 9999 home/store/*");
    sandbox.run(&run).ends(0, "Fetching").prints("checksum");
    sandbox.sh("rm home/store/*; printf x | dd bs=1 seek=5000 conv=notrunc of=$(find served -name data -size +20k)");
    sandbox.run(&run).ends(1, "cannot download");
    assert_eq!(sandbox.list("home/store"), [""; 0]);
}
