//! The kernel's own ring buffers, once one CPU's has wrapped and the other's has not.

use crate::guest::*;
use serde_json::{Value, json};

/// `lost` begins on CPU 0 and ends on CPU 1, whose buffer then wraps. `kept` follows it there.
const RECORD: &str = r#"
    cd /tmp; instance=/sys/kernel/tracing/instances/ring
    mkdir $instance; echo 16 >$instance/buffer_size_kb
    move() { taskset -p $1 $$ >/dev/null; }
    mark() { echo "$1|$$|$2" >$instance/trace_marker; }
    move 1; mark B lost
    move 2; mark E lost
    for count in $(seq 2000); do mark C "flood|$count"; done
    mark B kept; mark E kept
    cat $instance/trace >kernel.txt
    trace-cmd extract -B ring -o trace.dat >/dev/null 2>&1
    trace-cmd report trace.dat >report.txt
    rmdir $instance 2>/dev/null; true"#;

#[test]
fn a_slice_whose_end_was_overwritten_is_in_neither_text_nor_trace_dat() {
    let guest = Guest::new();
    guest.shell(RECORD);
    for file in ["kernel.txt", "trace.dat", "report.txt"] {
        guest.sh(&format!("ssh guest 'cat /tmp/{file} && rm /tmp/{file}' >{file}"));
        let report = guest.report(&format!("-i {file}"));
        let names = report["trace"]["slices"].as_array().unwrap().iter().map(|row| row["name"].clone());
        assert_eq!(Value::from_iter(names), json!(["kept"]), "{file}");
        assert!(report["findings"].to_string().contains("before every CPU has data: 1 "), "{file}: {report}");
    }
}
