//! `--open`: showing an output in the browser.

use crate::{Host, Segment, export::destination};
use anyhow::{Context, Result, bail};
use std::{
    ffi::OsStr,
    fs::File,
    hash::{BuildHasher, RandomState},
    io::{self, BufRead, Read, Write},
    net::{Ipv4Addr, TcpListener, TcpStream},
    path::Path,
    process::{Command, Stdio},
    time::{Duration, Instant},
};

const VIEWER_TIMEOUT: Duration = Duration::from_secs(300);

fn launch(what: &OsStr) -> io::Result<()> {
    let system: &[&str] = match std::env::consts::OS {
        "macos" => &["open"],
        "windows" => &["rundll32", "url.dll,FileProtocolHandler"],
        _ => &["xdg-open"],
    };
    let chosen = std::env::var("BROWSER").ok().filter(|program| !program.is_empty());
    let words = chosen.as_ref().map_or(system.to_vec(), |program| vec![program]);
    Command::new(words[0])
        .args(&words[1..])
        .arg(what)
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .map(drop)
}

/// Answers one request. True once the file has been sent.
fn answer(mut stream: TcpStream, route: &str, origin: &str, path: &Path) -> io::Result<bool> {
    stream.set_nonblocking(false)?;
    // Browsers open connections ahead of need, and leave them silent.
    stream.set_read_timeout(Some(Duration::from_secs(2)))?;
    stream.set_write_timeout(Some(Duration::from_secs(60)))?;
    let head: Vec<String> = io::BufReader::new((&stream).take(16 << 10))
        .lines()
        .map_while(Result::ok)
        .take_while(|line| !line.is_empty())
        .collect();
    let allowed = format!(
        "Access-Control-Allow-Origin: {origin}\r\nAccess-Control-Allow-Private-Network: true\r\nCache-Control: no-store\r\nConnection: close"
    );
    match head.first().map_or(Vec::new(), |line| line.split(' ').collect())[..] {
        ["GET", asked, _] if asked == route => {
            let mut file = File::open(path)?;
            write!(
                stream,
                "HTTP/1.1 200 OK\r\n{allowed}\r\nContent-Type: application/octet-stream\r\nContent-Length: {}\r\n\r\n",
                file.metadata()?.len()
            )?;
            io::copy(&mut file, &mut stream).map(|_| true)
        }
        ["OPTIONS", asked, _] if asked == route => {
            write!(stream, "HTTP/1.1 204 No Content\r\n{allowed}\r\n\r\n").map(|()| false)
        }
        _ => stream
            .write_all(b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")
            .map(|()| false),
    }
}

impl Host {
    /// Opens a segment's output. A viewer's site gets that one file, once, from loopback, under a secret path.
    pub(crate) fn open(&self, segment: &Segment, suffix: Option<&str>) -> Result<()> {
        let Some((exporter, viewer)) =
            segment.package.manifest.exporter.as_ref().and_then(|exporter| Some((exporter, exporter.viewer.as_ref()?)))
        else {
            return Ok(());
        };
        let path = std::path::absolute(destination(segment, exporter, suffix)?.path().unwrap_or(Path::new(".")))?;
        if viewer == "file" {
            // The system would run some kinds of file, and a plugin chooses its output's default name and content.
            if !path.extension().is_some_and(|extension| {
                ["html", "htm", "svg", "png", "pdf", "txt"].iter().any(|known| extension == *known)
            }) {
                bail!("only pages, pictures and text are opened, and {} is not named as one", path.display());
            }
            self.ui.status("Opening", &path.display().to_string());
            return launch(path.as_os_str()).context("cannot start a browser; name one in $BROWSER");
        }
        let port = exporter.viewer_port.unwrap_or(0);
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
            .with_context(|| format!("cannot listen on port {port}; open {} in the viewer by hand", path.display()))?;
        let name = path
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "-");
        let route = format!("/{:016x}/{name}", RandomState::new().hash_one(&path));
        let url = format!("http://{}{route}", listener.local_addr()?);
        let address = viewer.replace("{url}", &url.replace(':', "%3A").replace('/', "%2F"));
        let origin = viewer.splitn(4, '/').take(3).collect::<Vec<_>>().join("/");
        self.ui.status("Opening", &address);
        if let Err(error) = launch(address.as_ref()) {
            self.warn(&format!("cannot start a browser ({error}); open that address yourself"));
        }
        listener.set_nonblocking(true)?;
        let start = Instant::now();
        while start.elapsed() < VIEWER_TIMEOUT {
            match listener.accept().map(|(stream, _)| answer(stream, &route, &origin, &path)) {
                Ok(Ok(true)) => return Ok(()),
                Ok(_) => {}
                Err(_) => std::thread::sleep(Duration::from_millis(50)),
            }
        }
        bail!("the viewer did not ask for {} within five minutes", path.display())
    }
}
