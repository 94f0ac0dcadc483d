//! A secret in each place that a recording can reach, under random options, users and umasks.

use crate::support::{secrets::*, user::User, *};
use std::{
    collections::BTreeSet,
    sync::atomic::{AtomicBool, Ordering},
};

const SEEDS: u64 = 6;
/// It reads a secret onto its stack, and has one in its source and one in an instruction.
const PROGRAM: &str = r#"#include <unistd.h>
int main(void) {
  volatile char held[64] = {0};
  volatile unsigned sum = read(0, (char *)held, sizeof held - 1);
  for (long turn = 0; turn < 150000000; turn++) sum ^= 0xCONSTANT; /* SOURCE */
  return held[63];
}"#;
const RECORDERS: [&str; 3] = ["", "--keep-stacks", "--tool perf"];
const STRAYS: [&str; 4] = [".env", "notes/todo.txt", "binary_cache/.netrc", "perf.data.txt"];

struct Secrets {
    argument: String,
    environment: String,
    stack: String,
    source: String,
    /// Eight hexadecimal digits.
    constant: String,
    stray: String,
}

impl Secrets {
    fn new(random: &mut Random) -> Self {
        let mut word = || (0..20).map(|_| char::from(b'a' + random.below(26) as u8)).collect::<String>();
        Self {
            argument: word(),
            environment: word(),
            stack: word(),
            source: word(),
            stray: word(),
            constant: format!("{:x}", 0x1000_0000 + random.below(0x6000_0000)),
        }
    }

    fn all(&self) -> [&String; 6] {
        [&self.argument, &self.environment, &self.stack, &self.source, &self.constant, &self.stray]
    }
}

/// Runs `work`, and gives whatever below these folders was open to others at any moment that it was looked at.
fn ever_open(sandbox: &Sandbox, folders: &[&str], work: impl FnOnce()) -> BTreeSet<String> {
    /// Stops the watcher even if `work` panics.
    struct Done<'a>(&'a AtomicBool);
    impl Drop for Done<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::Relaxed);
        }
    }
    let is_done = AtomicBool::new(false);
    let look = || folders.iter().flat_map(|folder| open_to_others(&sandbox.path(folder)));
    std::thread::scope(|scope| {
        let watcher = scope.spawn(|| {
            let mut seen = BTreeSet::new();
            while !is_done.load(Ordering::Relaxed) {
                seen.extend(look());
                std::thread::sleep(std::time::Duration::from_millis(1));
            }
            seen.extend(look());
            seen
        });
        let done = Done(&is_done);
        work();
        drop(done);
        watcher.join().unwrap()
    })
}

fn try_seed(seed: u64) {
    let mut random = Random(seed.wrapping_mul(0x9e37_79b9_7f4a_7c15) | 1);
    let secrets = Secrets::new(&mut random);
    let user = [User::Root, User::Ordinary][seed as usize % 2];
    let recorder = RECORDERS[seed as usize % RECORDERS.len()];
    let umask = ["000", "002", "022"][random.below(3)];
    let argument = ["--password=S", "-p S", "'a b=S'", "-- S", "https://me:S@example.com"][random.below(5)];
    let argument = argument.replace('S', &secrets.argument);
    let stray = STRAYS[random.below(STRAYS.len())];

    let sandbox = Sandbox::new().env("TOKEN", &secrets.environment);
    sandbox.write("app.c", PROGRAM.replace("SOURCE", &secrets.source).replace("CONSTANT", &secrets.constant));
    sandbox.write("key", &secrets.stack).write("stray", &secrets.stray);
    sandbox.sh("cc -O1 -g -o app app.c; chmod go= app app.c key stray");
    let script = format!(
        "umask {umask}; export TRACEHOST_HOME=$PWD/fresh
         tracehost run perf {recorder} -o c + html -- sh -c 'ls -ld tmp/tracehost-*/* >workspace; exec \"$@\"' sh ./app {argument} <key
         (umask 077; mkdir -p $(dirname c/{stray}); cp stray c/{stray})
         tracehost pack c; tracehost run report -i c.tar.zst -o from-archive"
    );
    let mut said = String::new();
    let places = ["c", "fresh", "c.tar.zst", "report.html", "from-archive"];
    let open = ever_open(&sandbox, &places, || said = sandbox.start_as(user, &script).finish().ok().err);
    assert!(open.is_empty(), "seed {seed}: {open:?}");
    for line in sandbox.read("workspace").lines() {
        assert!(line.starts_with(if line.ends_with("/bin") { "drwx--x--x" } else { "drwx------" }), "{line}");
    }

    // Each secret is where it should be, so a search for it can succeed.
    let has = |root: &str, secret: &String| !holding(&sandbox, root, secret.as_bytes()).is_empty();
    let keeps_stacks = recorder == "--keep-stacks";
    assert!(has("c.tar.zst", &secrets.argument) && !has("c.tar.zst", &secrets.stray) && said.contains(stray), "{said}");
    assert_eq!(said.contains("holds stack memory"), keeps_stacks, "seed {seed}: {said}");
    assert_eq!(has("c.tar.zst", &secrets.stack), keeps_stacks, "seed {seed}");
    assert!(keeps_stacks || !has("c.tar.zst", &secrets.environment), "seed {seed}");
    sandbox.run("run html -o asked --source . --with-arguments -i c").ok();
    assert!([&secrets.argument, &secrets.source, &secrets.constant].iter().all(|secret| has("asked", secret)));

    assert!(export_with_all(&sandbox, "-i c") >= 10);
    // To show source is all that it is for.
    std::fs::remove_file(sandbox.path("outputs/annotate")).unwrap();
    assert_eq!(open_to_others(&sandbox.path("outputs")).len(), 1, "only the test's own folder");
    for secret in secrets.all() {
        for root in ["outputs", "report.html", "from-archive"] {
            assert_eq!(holding(&sandbox, root, secret.as_bytes()), [""; 0], "seed {seed}: {secret}");
        }
        for file in open_to_others(&sandbox.path("")).iter().filter(|file| !file.ends_with("bin/tracehost")) {
            assert!(std::path::Path::new(file).is_dir() || !has(file, secret), "seed {seed}: {secret} is in {file}");
        }
    }
}

#[test]
fn no_secret_reaches_a_default_output_or_a_file_that_another_user_can_read() {
    (0..SEEDS).for_each(try_seed);
}

#[test]
fn what_binary_cache_adds_later_is_packed() {
    let sandbox = Sandbox::new();
    sandbox.sh(
        "cc -O1 -Wl,--build-id=none -o work $ROOT/tests/programs/work.c; tracehost run perf -o c -- ./work 100 0
         rm c/binary_cache$PWD/work; jq '.gathered = []' c/capture.json >j; mv j c/capture.json
         tracehost binary-cache -i c --target local; tracehost pack c; rm work",
    );
    sandbox.run("run folded -i c.tar.zst").ok().prints("steady");
}
