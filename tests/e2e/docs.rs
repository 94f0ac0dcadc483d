use crate::support::*;

/// Each command in the docs' shell blocks and tables, without the word `tracehost`.
fn commands(page: &str) -> Vec<String> {
    let text = std::fs::read_to_string(root().join(page)).unwrap();
    let blocks = text.split("```sh\n").skip(1).flat_map(|rest| rest.split("```").next().unwrap().lines());
    let lines = blocks.flat_map(|line| line.split(" && ")).filter_map(|line| line.strip_prefix("tracehost "));
    let cells =
        text.split('`').filter(|code| code.starts_with("run ") && ["docs/migrating.md", "README.md"].contains(&page));
    lines.chain(cells).filter(|line| !line.contains('[')).map(String::from).collect()
}

#[test]
fn every_run_in_the_docs_is_well_formed_and_those_on_the_example_work() {
    let pages = [
        "getting-started",
        "collectors",
        "exporters",
        "pinning",
        "comparing",
        "migrating",
        "waits",
        "android",
        "json-formats",
        "java",
        "html",
        "text-formats",
        "query",
        "calls",
        "memory-android",
    ]
    .map(|name| format!("docs/{name}.md"));
    let all: Vec<String> = pages.iter().map(String::as_str).chain(["README.md"]).flat_map(commands).collect();
    assert!(all.len() > 25);
    for line in all.iter().filter(|line| line.starts_with("run ")) {
        let sandbox = Sandbox::new();
        if line.contains("examples/capture") {
            sandbox.run(&line.replace("examples/", "$ROOT/examples/")).ok();
            continue;
        }
        sandbox.write("mapping.txt", "");
        // With no device and no input, a line that is understood fails for want of those, and not as wrong usage.
        let line = line.replace("--target ssh:board", "").replace("--target local", "");
        let ran = sandbox.run(&line.replacen("run ", "run -s absent ", 1));
        assert!(
            ran.status == Some(1) && (ran.err.contains("not attached") || ran.err.contains("cannot read")),
            "{ran:?}"
        );
    }
}
