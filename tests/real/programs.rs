//! Programs that nobody here wrote, and how to give each some work. The suite and the benchmark share them.

/// Each is set up in the current folder, from where any user can run it. `$ROOT` is the checkout.
pub struct Program {
    pub name: &'static str,
    pub set_up: &'static str,
    pub command: &'static str,
    /// The name of the threads whose stacks are counted. None: all.
    pub threads: Option<&'static str>,
}

pub const CARGO: Program = Program {
    name: "cargo tree",
    set_up: r#"install -D "$(rustc --print sysroot)/bin/cargo" rust/bin/cargo
        install -D "$(rustc --print sysroot)/bin/rustc" rust/bin/rustc
        mkdir -p rust/lib cargo-home/registry project
        cp "$(rustc --print sysroot)"/lib/lib* rust/lib
        cp -r "${CARGO_HOME:-$HOME/.cargo}"/registry/{index,cache} cargo-home/registry
        (cd "$ROOT" && git ls-files '*.toml' '*.rs' Cargo.lock | cpio --quiet -pdu "$OLDPWD/project")
        CARGO_HOME=cargo-home rust/bin/cargo tree --offline -p tracehost --manifest-path project/Cargo.toml >/dev/null"#,
    command: "env CARGO_HOME=cargo-home RUSTC=rust/bin/rustc sh -c 'for n in 1 2 3; do
        rust/bin/cargo tree --offline --depth 0 -p tracehost --manifest-path project/Cargo.toml; done'",
    threads: Some("cargo"),
};

pub const RUSTC: Program = Program {
    name: "rustc",
    set_up: r#"mkdir -p rust/bin
        cp "$(rustc --print sysroot)/bin/rustc" rust/bin
        cp -r "$(rustc --print sysroot)/lib" rust
        tar -xf "$(ls "${CARGO_HOME:-$HOME/.cargo}"/registry/cache/*/regex-syntax-*.crate | tail -n 1)" \
            --transform 's,^[^/]*,crate,'"#,
    command: "rust/bin/rustc --edition 2021 --crate-type lib --cap-lints allow crate/src/lib.rs",
    threads: Some("rustc"),
};

pub const GXX: Program = Program {
    name: "g++",
    set_up: r#"echo '#include <regex>
        bool is_word(const char *text) { return std::regex_match(text, std::regex("[a-z]+")); }' >word.cpp"#,
    command: "g++ -O1 -c word.cpp",
    threads: None,
};

pub const MAKE: Program = Program {
    name: "make",
    set_up: r#"cp "$ROOT"/tests/programs/*.[ch] "$ROOT/examples/tutorial/orders.cpp" .
        echo 'all: orders.o $(patsubst %.c,%.o,$(wildcard *.c))' >Makefile"#,
    command: "make -s -B CFLAGS=-O2 CXXFLAGS=-O2",
    threads: None,
};

pub const PYTHON_3_12: Program = Program {
    name: "CPython 3.12",
    set_up: r#"cp -r "$ROOT/target/tools/python3.12" cpython"#,
    command: "cpython/bin/python -m tabnanny cpython/lib/python3.12/site-packages",
    threads: None,
};

pub const PYTHON_3_13: Program = Program {
    name: "CPython 3.13",
    set_up: r#"cp -r "$ROOT/target/tools/python3.13" cpython"#,
    command: "cpython/bin/python -m tabnanny cpython/lib/python3.13/site-packages",
    threads: None,
};

pub const JAVA: Program =
    Program { name: "Java 17", set_up: "", command: "jdeps -verbose:class -m java.xml", threads: None };

pub const NODE: Program = Program {
    name: "Node",
    set_up: r#"cp -r "$ROOT/target/tools/node_modules/typescript" .; echo 'export const answer: number = 42' >a.ts"#,
    command: "node typescript/bin/tsc --noEmit a.ts",
    threads: None,
};

pub const GO: Program = Program {
    name: "Go, stripped",
    set_up: r#"GOCACHE=$PWD/go-cache go build -o gofmt.unstripped cmd/gofmt; strip -o gofmt gofmt.unstripped
        cp -rL "$(go env GOROOT)"/src/{net,runtime} .; find net runtime -name testdata -prune -exec rm -r {} +"#,
    command: "./gofmt -l net runtime",
    threads: None,
};

pub const BUSYBOX: Program = Program {
    name: "BusyBox on musl",
    set_up: r#"cp "$ROOT/target/tools/busybox/busybox_unstripped" busybox; ./busybox seq 300000 >numbers"#,
    command: r#"sh -c "./busybox sort -r numbers | ./busybox sed 's/1.*2/x/' | ./busybox awk '{ print \$1 * 3 }' | ./busybox gzip""#,
    threads: Some("busybox"),
};

/// Makes PostgreSQL's data, as the user who will run it. Its only socket is in the current folder.
pub const POSTGRES_SET_UP: &str = r#"ln -s /usr/lib/postgresql/*/bin pg
    pg/initdb --no-sync -U bench -A trust data >/dev/null
    printf '%s\n' "listen_addresses = ''" "unix_socket_directories = '$PWD'" 'autovacuum = off' >>data/postgresql.conf"#;
pub const POSTGRES: &str = "exec pg/postgres -D data";
pub const PGBENCH_SET_UP: &str = r#"until pg/pg_isready -q -h "$PWD" -U bench; do sleep 0.1; done
    pg/pgbench -q -i -h "$PWD" -U bench postgres 2>/dev/null
    printf '%s\n' '\set id random(1, 99000)' \
        'SELECT sum(abalance) FROM pgbench_accounts WHERE aid BETWEEN :id AND :id + 999' >load.sql"#;
/// It goes on until it is ended.
pub const PGBENCH: &str = r#"exec pg/pgbench -n -c 2 -f load.sql -T 600 -P 1 -h "$PWD" -U bench postgres"#;
