//! Which proxy the environment names for a server, as curl reads it. By itself ureq takes the first variable that is
//! set, whatever the scheme, and knows neither networks nor subdomains in `NO_PROXY`.

use ipnet::IpNet;
use std::net::IpAddr;
use ureq::{Proxy, http::Uri};

/// The patterns, as ureq takes them, for one entry of `NO_PROXY`. A network can only stand for `host`.
fn patterns(entry: &str, host: &str) -> Vec<String> {
    let Ok(network) = entry.parse::<IpNet>() else {
        let domain = entry.trim_start_matches('.');
        return vec![domain.into(), format!(".{domain}")];
    };
    let is_within = host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|address| network.contains(&address));
    if is_within { vec![host.into()] } else { Vec::new() }
}

/// The proxy for `url`, and for the servers that it leads to. `variable` reads the environment.
pub(crate) fn choose(url: &str, variable: impl Fn(&str) -> Option<String>) -> Option<Proxy> {
    let setting = |name: &str| {
        let value = variable(&name.to_ascii_uppercase()).or_else(|| variable(name));
        value.filter(|value| !value.is_empty())
    };
    let url: Uri = url.parse().ok()?;
    let address = setting(&format!("{}_proxy", url.scheme_str()?)).or_else(|| setting("all_proxy"))?;
    let given = Proxy::new(&address).ok()?;
    let mut proxy = Proxy::builder(given.protocol()).host(given.host()).port(given.port());
    if let Some(name) = given.username() {
        proxy = proxy.username(name).password(given.password().unwrap_or_default());
    }
    for entry in setting("no_proxy").unwrap_or_default().split([',', ' ']).filter(|entry| !entry.is_empty()) {
        for pattern in patterns(entry, url.host()?) {
            proxy = proxy.no_proxy(&pattern);
        }
    }
    proxy.build().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(url: &str, environment: &str) -> Option<Proxy> {
        let pairs = Vec::from_iter(environment.split(';').filter_map(|pair| pair.split_once('=')));
        let variable = |name: &str| pairs.iter().find(|(key, _)| *key == name).map(|(_, value)| value.to_string());
        choose(url, variable).filter(|proxy| !proxy.is_no_proxy(&url.parse().unwrap()))
    }

    #[test]
    fn the_scheme_chooses_the_variable_and_no_proxy_takes_domains_and_networks() {
        for (url, environment, expected) in [
            ("http://example.com", "HTTP_PROXY=a;HTTPS_PROXY=b;ALL_PROXY=c", Some("a")),
            ("https://example.com", "HTTP_PROXY=a;https_proxy=http://b:3128;ALL_PROXY=c", Some("b")),
            ("https://example.com", "HTTP_PROXY=a;all_proxy=c", Some("c")),
            ("http://example.com", "HTTP_PROXY=;HTTPS_PROXY=b", None),
            ("https://example.com", "HTTPS_PROXY=b;NO_PROXY=*", None),
            ("https://a.example.com", "HTTPS_PROXY=b;no_proxy=example.org, example.com", None),
            ("https://example.com", "HTTPS_PROXY=b;NO_PROXY=.example.com", None),
            ("https://anexample.com", "HTTPS_PROXY=b;NO_PROXY=example.com,", Some("b")),
            ("https://192.0.2.7:5000", "HTTPS_PROXY=b;NO_PROXY=192.0.2.0/24", None),
            ("https://192.0.2.7:5000", "HTTPS_PROXY=b;NO_PROXY=192.0.2.0/30", Some("b")),
            ("https://[2001:db8::1]", "HTTPS_PROXY=b;NO_PROXY=2001:db8::/32", None),
        ] {
            assert_eq!(chosen(url, environment).as_ref().map(Proxy::host), expected, "{url} with {environment}");
        }
    }

    #[test]
    fn a_proxy_keeps_its_port_and_its_login() {
        let proxy = chosen("https://example.com", "HTTPS_PROXY=http://lab:p%40ss@b:3128").unwrap();
        assert_eq!((proxy.port(), proxy.username(), proxy.password()), (3128, Some("lab"), Some("p@ss")));
    }
}
