//! `from-perf-script`: a line for each sample, with its call chain below it and a blank line after that.

mod chain;
mod extras;
mod frame;
mod header;
mod line;
mod memo;
mod reader;
mod task;
mod words;

use reader::Reader;
use tracehost_sdk::{
    Decoder, Recognizer, Result, artifacts,
    decoding::{for_each_line, head_of},
    rows,
};

pub(crate) struct FromPerfScript;
tracehost_sdk::plugin!(FromPerfScript: decoder, recognizer);

/// A whole sample ends with a module in brackets, or with a source line, if any do.
#[derive(Default)]
struct Endings {
    any_has_module: bool,
    last_is_whole: bool,
    any_has_chain: bool,
    /// Whether the last line ends with its event, which a call chain would follow.
    last_is_heading: bool,
}

impl Endings {
    fn add(&mut self, text: &[u8]) {
        let has_module = text.ends_with(b")");
        let is_source_line = matches!(text, [b' ', b' ', first, ..] if *first != b' ');
        self.any_has_chain |= text.starts_with(b"\t");
        self.last_is_heading = text.ends_with(b":");
        self.any_has_module |= has_module;
        self.last_is_whole = has_module || is_source_line || text.starts_with(b"#");
    }

    fn is_cut(&self, has_line_end: bool) -> bool {
        let is_cut_in_line = !has_line_end && self.any_has_module && !self.last_is_whole;
        is_cut_in_line || (self.any_has_chain && self.last_is_heading && !self.last_is_whole)
    }
}

impl Recognizer for FromPerfScript {
    fn recognize(head: &[u8]) -> bool {
        line::is_perf_script(head)
    }
}

impl Decoder for FromPerfScript {
    fn decode() -> Result {
        let mut reader = Reader::default();
        for artifact in 0..artifacts::all().len() {
            reader.begin_file(&head_of(artifact)?);
            let mut endings = Endings::default();
            let has_line_end = for_each_line(artifact, |text| {
                endings.add(text);
                reader.add_line(text)
            })?;
            if endings.is_cut(has_line_end) {
                rows::warn("it is cut short in its last sample");
            }
            reader.end_sample()?;
        }
        reader.finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use tracehost_sdk::harness::Harness;

    #[test]
    fn an_inlined_frame_has_its_source_line_and_its_callers_module() {
        let text = "app 1 1.0: 5 cycles:\n\t  1100 inner+0x1\n  a.h:3 (inlined)\n\t  1100 main+0x1 (/app)\n  a.c:9\n\n";
        let seen = Harness::default().artifact("x", text).decode::<FromPerfScript>();
        assert_eq!(seen.folded(), ["app;main;inner 5"]);
        let inner = &seen.frames[seen.stacks[0].stack[1]];
        assert_eq!(
            (&*seen.added[inner.image as usize], &*inner.file, inner.line, inner.inlined),
            ("/app", "a.h", 3, true)
        );
    }

    #[test]
    fn what_is_no_sample_is_counted() {
        let text =
            "Warning: hello\n\napp 1 1.0: PERF_RECORD_LOST lost 7\napp 1 2.0: 5 cycles:\n\t 1100 f (/app)\n\t?\n";
        let seen = Harness::default().artifact("x", text).decode::<FromPerfScript>();
        assert_eq!(seen.folded(), ["app;f 5"]);
        assert!(seen.messages.iter().any(|message| message == "lost: 7"), "{:?}", seen.messages);
        assert!(seen.messages.iter().any(|message| message.starts_with("unread: 2")), "{:?}", seen.messages);
    }

    const SAMPLE: &str = "app 1 1.000000: 5 cycles:\n\t            1100 f+0x1 (/app)\n\t            1200 main (/app)\n";

    /// The stacks of a text that is recognized, and of which every line is understood.
    #[track_caller]
    fn stacks(text: &str) -> Vec<String> {
        assert!(FromPerfScript::recognize(text.as_bytes()), "{text}");
        let seen = Harness::default().artifact("x", text).decode::<FromPerfScript>();
        assert_eq!(seen.result, Ok(()), "{text}");
        assert!(!seen.messages.iter().any(|message| message.contains("unread")), "{text}{:?}", seen.messages);
        seen.folded()
    }

    #[test]
    fn lines_after_a_call_chain_are_neither_frames_nor_samples() {
        for after in [
            " insn: 48 01 c2",
            " ilen: 3 insn: 48 01 c2",
            " ABI:2    AX:0x1f    SP:0x7ffc",
            "        1f001000 4K",
            " N/A",
            " /user.slice",
            "\t IPC: 0.50 (1/2)",
            "\t\tadd %eax, %edx",
            " 0x10(/app)/0x20(/app)/P/-/-/0/",
            "g(int, int)+0x1/h+0x2/M/-/-/3/",
            "\n|12       wait 1.000000: 5 cycles:",
            "\n\tf+12:\n\t0000000000001100\tinsn: 75 e8 \t# PRED 3 cycles\n\tffffffff81000000\tadd %eax, %edx",
            "\n      BPF output: 0000: 61 62 63 64 65 66 67 68  abcdefgh\n                  0008: 00 00  ..",
            "\ttracing data:\n\t\tprev_pid : 12",
            "\napp 1 1.000000: \tmetric:    0.50 insn per cycle",
            "\napp 1 1.000000: PERF_RECORD_NAMESPACES 1/1 - nr_namespaces: 7\n\t\t[0/net: 4/0xf0, \n\t\t 4/user: 4/0xf1]",
            "\napp 1 1.000000: PERF_RECORD_TEXT_POKE ffff f+0 old len 1 new len 1\n            Old bytes: 90",
            "\nPERF_RECORD_FINISHED_ROUND",
        ] {
            assert_eq!(stacks(&format!("{SAMPLE}{after}\n").repeat(2)), ["app;main;f 5"; 2], "{after}");
        }
    }

    #[test]
    fn frames_are_read_however_they_are_indented() {
        for tab in ["", " ", "    ", "        "] {
            assert_eq!(stacks(&SAMPLE.replace('\t', tab)), ["app;main;f 5"]);
        }
        let unindented: Vec<&str> = SAMPLE.lines().map(str::trim).collect();
        assert_eq!(stacks(&unindented.join("\n")), ["app;main;f 5"]);
        assert_eq!(stacks(&SAMPLE.replacen('\n', "\n\n", 1)), ["app;main;f 5"]);
        let simpleperf = "app\t1 [002] 1.000000:\t\t5 cycles:\nffffffc000001000\tread ([kernel.kallsyms])\n            1200\tmain (/app)\n";
        assert_eq!(stacks(simpleperf), ["app;main;read 5"]);
        assert_eq!(stacks(&simpleperf.replace('\t', "    ")), ["app;main;read 5"]);
    }

    #[test]
    fn the_frames_of_a_sample_whose_start_is_cut_off_are_no_sample() {
        let text = format!("\t            1200 main (/app)\n\n{SAMPLE}");
        let seen = Harness::default().artifact("x", text).decode::<FromPerfScript>();
        assert_eq!(seen.folded(), ["app;main;f 5"]);
        assert!(seen.messages.contains(&"unread: 1 from line 1".into()), "{:?}", seen.messages);
    }

    #[test]
    fn a_branch_below_a_call_chain_is_refused() {
        let text = format!("{SAMPLE} =>             1300 g (/app)\n");
        let seen = Harness::default().artifact("x", text).decode::<FromPerfScript>();
        assert!(format!("{:?}", seen.result).contains("it lists branches"), "{:?}", seen.result);
    }

    #[test]
    fn other_text_is_not_recognized() {
        let mostly_prose = SAMPLE.to_owned() + &"and so on\n".repeat(20);
        for text in [
            "",
            "main;f 3\n",
            "    1000 apples\n    2000 pears\n",
            "job 12 1.5: started now\n",
            "Last change: 2011 May 10\n",
            "0                   0\n",
            &mostly_prose,
        ] {
            assert!(!FromPerfScript::recognize(text.as_bytes()), "{text}");
        }
    }
}
