//! Running the real binary as a user would, in a folder and a home of the test's own.
#![allow(dead_code, reason = "each suite uses a part")]

pub mod calls;
pub mod capture;
pub mod heap;
pub mod hostile;
pub mod perf_data;
pub mod secrets;
pub mod totals;
pub mod trace_text;
pub mod user;

use serde_json::Value;
use std::{
    ffi::OsStr,
    fs,
    io::{Read, Write},
    net::TcpListener,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::LazyLock,
    time::{Duration, Instant},
};

pub fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap().into()
}

/// The folder of public recordings.
pub fn corpus() -> PathBuf {
    let folder = std::env::var_os("TRACEHOST_CORPUS").map_or_else(|| root().join("../shared/data"), PathBuf::from);
    folder.canonicalize().unwrap_or_else(|_| panic!("the corpus is not at {}: set TRACEHOST_CORPUS", folder.display()))
}

/// The rows of one of the corpus's tables of answers.
pub fn answers(table: &str) -> Vec<Vec<String>> {
    let rows: Vec<Vec<String>> = fs::read_to_string(corpus().join(table))
        .unwrap()
        .lines()
        .skip(1)
        .map(|line| line.split('\t').map(String::from).collect())
        .collect();
    assert!(!rows.is_empty());
    rows
}

pub struct Sandbox {
    folder: tempfile::TempDir,
    variables: Vec<(String, String)>,
}

/// How a program ended.
#[derive(Debug)]
pub struct Ran {
    pub line: String,
    /// None: a signal ended it.
    pub status: Option<i32>,
    pub out: String,
    pub err: String,
}

impl Ran {
    #[track_caller]
    pub fn ok(self) -> Self {
        self.ends(0, "")
    }

    /// Asserts the exit status, and that standard error says `words`.
    #[track_caller]
    pub fn ends(self, status: i32, words: &str) -> Self {
        let is_right = self.status == Some(status) && self.err.contains(words) && !self.err.contains("panicked at");
        assert!(
            is_right,
            "`{}` should end with {status} and say {words:?}, but ended with {:?}:\n{}{:.2000}",
            self.line, self.status, self.err, self.out
        );
        self
    }

    #[track_caller]
    pub fn prints(self, words: &str) -> Self {
        assert!(
            self.out.contains(words),
            "`{}` should print {words:?}, but printed:\n{:.3000}{}",
            self.line,
            self.out,
            self.err
        );
        self
    }

    pub fn json(self) -> Value {
        serde_json::from_str(&self.ok().out).unwrap()
    }
}

/// A program in the background, which does not outlive the test.
pub struct Running {
    pub child: Child,
    line: String,
    logs: [tempfile::NamedTempFile; 2],
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        let logs = [(); 2].map(|()| tempfile::NamedTempFile::new().unwrap());
        let child = command.stdout(logs[0].reopen().unwrap()).stderr(logs[1].reopen().unwrap()).spawn();
        let line = [command.get_program()]
            .into_iter()
            .chain(command.get_args())
            .map(OsStr::to_string_lossy)
            .collect::<Vec<_>>()
            .join(" ");
        Self { child: child.unwrap_or_else(|error| panic!("cannot run {line}: {error}")), line, logs }
    }

    pub fn log(&self, stream: usize) -> String {
        String::from_utf8_lossy(&fs::read(&self.logs[stream]).unwrap()).into()
    }

    /// Waits until standard error says `words`.
    #[track_caller]
    pub fn until(mut self, words: &str) -> Self {
        eventually(words, || self.log(1).contains(words) || self.child.try_wait().unwrap().is_some());
        assert!(self.log(1).contains(words), "`{}` ended before it said {words:?}:\n{}", self.line, self.log(1));
        self
    }

    pub fn signal(self, name: &str) -> Self {
        Command::new("kill").args(["-s", name, &self.child.id().to_string()]).status().unwrap();
        self
    }

    #[track_caller]
    pub fn finish(mut self) -> Ran {
        eventually(&format!("the end of `{}`", self.line), || self.child.try_wait().unwrap().is_some());
        Ran { line: self.line.clone(), status: self.child.wait().unwrap().code(), out: self.log(0), err: self.log(1) }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        drop(self.child.kill());
        drop(self.child.wait());
    }
}

/// Waits for something. The limit is only there so that a hang is a failure.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(600), "{what} never came");
        std::thread::sleep((start.elapsed() / 10).clamp(Duration::from_millis(1), Duration::from_millis(30)));
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.folder.disable_cleanup(true);
            eprintln!("the test's files are kept in {}", self.folder.path().display());
        }
    }
}

impl Sandbox {
    /// It sees a stand-in adb server with no devices, so that it neither uses nor starts a real one.
    pub fn new() -> Self {
        static SERVER: LazyLock<String> = LazyLock::new(|| {
            let listener = TcpListener::bind("127.0.0.1:0").unwrap();
            let socket = format!("tcp:{}", listener.local_addr().unwrap().port());
            std::thread::spawn(move || {
                for mut client in listener.incoming().flatten() {
                    drop(client.read(&mut [0; 256]).and(client.write_all(b"OKAY0000")));
                }
            });
            socket
        });
        Self::with_devices().env("ADB_SERVER_SOCKET", &SERVER)
    }

    pub fn with_devices() -> Self {
        let sandbox = Self { folder: tempfile::tempdir().unwrap(), variables: Vec::new() };
        let compiled = Path::new(env!("CARGO_TARGET_TMPDIR")).join("compiled");
        for folder in [&sandbox.path("home/cache"), &sandbox.path("tmp"), &compiled] {
            fs::create_dir_all(folder).unwrap();
        }
        #[cfg(unix)]
        std::os::unix::fs::symlink(compiled, sandbox.path("home/cache/compiled")).unwrap();
        sandbox
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.variables.push((name.into(), value.into()));
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().canonicalize().unwrap().join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> &Self {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
        self
    }

    pub fn bytes(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    pub fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&self.bytes(name)).into()
    }

    pub fn json(&self, name: &str) -> Value {
        serde_json::from_slice(&self.bytes(name)).unwrap()
    }

    /// The sorted names in a folder.
    pub fn list(&self, folder: &str) -> Vec<String> {
        let mut names: Vec<String> = fs::read_dir(self.path(folder))
            .into_iter()
            .flatten()
            .map(|entry| entry.unwrap().file_name().to_string_lossy().into())
            .collect();
        names.sort();
        names
    }

    /// Any program. `tracehost` is on its PATH, `$ROOT` is the checkout, and `$HERE` the sandbox.
    pub fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        let binary = Path::new(env!("CARGO_BIN_EXE_tracehost"));
        let path = std::env::join_paths(
            [self.path("bin"), binary.parent().unwrap().into()]
                .into_iter()
                .chain(std::env::split_paths(&std::env::var_os("PATH").unwrap())),
        )
        .unwrap();
        for name in [
            "TRACEHOST_TARGET",
            "ANDROID_SERIAL",
            "ANDROID_PRODUCT_OUT",
            "DEBUGINFOD_URLS",
            "NO_COLOR",
            "CLICOLOR_FORCE",
            "BROWSER",
        ] {
            command.env_remove(name);
        }
        for (name, place) in [
            ("TRACEHOST_HOME", "home"),
            ("DOCKER_CONFIG", "docker"),
            ("TMPDIR", "tmp"),
            ("PERF_BUILDID_DIR", "perf-cache"),
            ("HERE", "."),
        ] {
            command.env(name, self.path(place));
        }
        command
            .env("PATH", path)
            .env("ROOT", root())
            .envs(self.variables.clone())
            .current_dir(self.path("."))
            .stdin(Stdio::null());
        command
    }

    /// tracehost with these words, split as a shell would. `$ROOT` is the checkout.
    pub fn command(&self, line: &str) -> Command {
        let mut command = self.program(env!("CARGO_BIN_EXE_tracehost"));
        command.args(shlex::split(line).unwrap().iter().map(|word| word.replace("$ROOT", &root().to_string_lossy())));
        command
    }

    pub fn start(&self, line: &str) -> Running {
        Running::start(&mut self.command(line))
    }

    #[track_caller]
    pub fn run(&self, line: &str) -> Ran {
        self.start(line).finish()
    }

    /// A shell script, which must succeed.
    #[track_caller]
    pub fn sh(&self, script: &str) -> Ran {
        Running::start(self.program("bash").args(["-euo", "pipefail", "-c", script])).finish().ok()
    }

    #[track_caller]
    pub fn report(&self, words: &str) -> Value {
        self.run(&format!("run report --format json {words}")).json()
    }

    /// The rows that `query` gives with these further words, each as a list.
    #[track_caller]
    pub fn rows(&self, sql: &str, words: &str) -> Vec<Vec<Value>> {
        let ran = Running::start(self.command(&format!("run query --format json {words}")).arg(sql)).finish();
        let text = ran.out.clone();
        let in_order = |row: &Value| {
            let mut cells = Vec::from_iter(row.as_object().unwrap());
            cells.sort_by_key(|(key, _)| text.find(&format!("{}: ", Value::from(key.as_str()))));
            cells.into_iter().map(|(_, value)| value.clone()).collect()
        };
        totals::items(&ran.json()).map(in_order).collect()
    }

    /// A copy of a component under `file`, with its manifest changed.
    pub fn variant(&self, component: &str, file: &str, change: impl FnOnce(String) -> String) -> &Self {
        use tracehost_manifest::section;
        let component = fs::read(root().join(component)).unwrap();
        let manifest = change(String::from_utf8(section::text(&component).unwrap().into()).unwrap());
        self.write(file, section::embed(&component, manifest.as_bytes()).unwrap())
    }

    /// rogue.wasm, with these tables in place of `[collector]`.
    pub fn rogue(&self, tables: &str) -> &Self {
        self.variant("tests/rogue.wasm", "rogue.wasm", |manifest| manifest.replace("[collector]", tables))
    }
}

/// The samples in the lines of folded stacks that hold `part`.
pub fn weight(folded: &str, part: &str) -> u64 {
    folded
        .lines()
        .filter(|line| line.contains(part))
        .map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap())
        .sum()
}

#[track_caller]
pub fn assert_mostly(folded: &str, part: &str) {
    let found = weight(folded, part);
    let all = weight(folded, "");
    assert!(found > 100 && found * 100 > all * 70, "{part} has {found} of {all}: {folded:.4000}");
}

/// The SQL blocks of the manual.
pub fn documented_queries() -> Vec<String> {
    let page = std::fs::read_to_string(root().join("docs/query.md")).unwrap();
    page.split("```sql\n").skip(1).map(|rest| rest.split("```").next().unwrap().into()).collect()
}

pub fn number(value: &Value) -> u64 {
    value.as_u64().unwrap_or_else(|| panic!("{value} is not a count"))
}

/// A port on loopback that nothing listens on.
pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// A seeded xorshift generator.
pub struct Random(pub u64);

impl Random {
    pub fn below(&mut self, limit: usize) -> usize {
        self.0 ^= self.0 << 13;
        self.0 ^= self.0 >> 7;
        self.0 ^= self.0 << 17;
        (self.0 >> 11) as usize % limit
    }
}

/// Whether a report has a row of any table. Each such row has a number, and follows a heading.
fn has_rows(ran: &Ran) -> bool {
    ran.out.lines().skip(2).any(|line| line.contains(|digit| ('1'..='9').contains(&digit)))
}

/// As [`survives_damage`], for a file that has rows. It must give them, and so must a fair share of its damaged copies,
/// or a reader could pass by refusing everything. Gives how many of those did.
pub fn damage(sandbox: &Sandbox, original: &[u8], place: &str, line: &str, seed: u64, rounds: usize) -> usize {
    let whole = sandbox.write(place, original).run(line);
    assert!(has_rows(&whole), "the undamaged file of seed {seed} gives no rows: {whole:?}");
    let with_rows = survives_damage(sandbox, original, place, line, seed, rounds);
    assert!(with_rows >= rounds / 10, "only {with_rows} of {rounds} damaged files of seed {seed} give rows");
    with_rows
}

/// Any prefix of a recording, and any flipped bytes, must give a result or an error. On Linux the heap is held to
/// 1 GB and the time to 10 s of CPU, so that passing either is a signal, and so a failure. `line` must print a report.
/// Gives how many of the damaged copies gave rows.
pub fn survives_damage(sandbox: &Sandbox, original: &[u8], place: &str, line: &str, seed: u64, rounds: usize) -> usize {
    let mut with_rows = 0;
    let mut random = Random(seed.wrapping_mul(0x9e37_79b9_7f4a_7c15) | 1);
    for round in 0..rounds {
        let mut bytes = original.to_vec();
        if round % 3 == 0 {
            bytes.truncate(random.below(original.len()));
        } else {
            // Headers and trailers say the most, so they get the most.
            let span = [original.len(), original.len().min(1024), original.len().min(8192)][random.below(3)];
            for _ in 0..1 + random.below(12) {
                let at = if round % 2 == 0 { random.below(span) } else { original.len() - 1 - random.below(span) };
                bytes[at] = [0, 0xff, 0x80, bytes[at] ^ 1 << random.below(8)][random.below(4)];
            }
        }
        sandbox.write(place, &bytes);
        let limited = format!("ulimit -d 1000000 -t 10; exec tracehost {line}");
        let ran = if cfg!(target_os = "linux") {
            Running::start(sandbox.program("bash").args(["-c", &limited])).finish()
        } else {
            sandbox.run(line)
        };
        if !matches!(ran.status, Some(0 | 1)) || ran.err.contains("panicked") || ran.err.contains("was stopped") {
            let kept = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("damaged-{seed}-{round}"));
            fs::write(&kept, bytes).unwrap();
            panic!("{} ended with {:?}: {}", kept.display(), ran.status, ran.err);
        }
        with_rows += usize::from(has_rows(&ran));
    }
    with_rows
}
