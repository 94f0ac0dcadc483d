//! `from-pprof`: profile.proto, the older binary format of gperftools and early Go, and their profiles as text.

mod events;
mod gperftools;
mod heap;
mod labels;
mod locations;
mod memory_map;
mod profile;
mod text;

use tracehost_sdk::{Decoder, Recognizer, Result, artifacts, context, decoding::head_of, rows::Samples};

pub(crate) struct FromPprof;
tracehost_sdk::plugin!(FromPprof: decoder, recognizer);

#[derive(serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Options {
    #[serde(default)]
    tag_root: Vec<String>,
}

impl Recognizer for FromPprof {
    fn recognize(head: &[u8]) -> bool {
        gperftools::Words::of(head).is_some() || profile::matches(head) || text::matches(head)
    }
}

impl Decoder for FromPprof {
    fn decode() -> Result {
        let options = context::options::<Options>()?;
        let mut samples = Samples::default();
        let mut tallies = Vec::new();
        for artifact in 0..artifacts::all().len() {
            if text::matches(&head_of(artifact)?) {
                tallies.push(text::read(artifact, &options.tag_root, &mut samples)?);
                continue;
            }
            let bytes = artifacts::read_all(artifact)?;
            match gperftools::Words::of(&bytes) {
                Some(words) => gperftools::read(words, &mut samples)?,
                None => profile::read(&bytes, &options.tag_root, &mut samples)?,
            }
        }
        samples.finish()?;
        tallies.iter().try_for_each(|tally| tally.check(text::FORMAT))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use tracehost_protobuf::{
        Proto,
        pprof::{label, profile, sample, value_type},
    };
    use tracehost_sdk::harness::{Harness, Seen};

    const STRINGS: [&str; 9] = ["", "held", "kb", "route", "/cart", "thread", "worker", "tid", "size"];

    fn string(text: &str) -> u64 {
        STRINGS.iter().position(|known| *known == text).unwrap() as u64
    }

    /// A profile of one sample of `held` kilobytes, to which `add_labels` adds.
    fn decode(value: i64, tag_root: &[&str], add_labels: impl FnOnce(&mut Proto) -> &mut Proto) -> Seen {
        let mut file = Proto::default();
        file.message(profile::SAMPLE_TYPE, |kind| {
            kind.uint(value_type::TYPE, string("held")).uint(value_type::UNIT, string("kb"))
        });
        file.message(profile::SAMPLE, |one| add_labels(one.int(sample::VALUE, value)));
        for text in STRINGS {
            file.bytes(profile::STRING_TABLE, text);
        }
        Harness::default().option("tag-root", tag_root).artifact("x", file.0).decode::<FromPprof>()
    }

    fn four_labels(one: &mut Proto) -> &mut Proto {
        for (key, text) in [("route", "/cart"), ("thread", "worker")] {
            one.message(sample::LABEL, |new| new.uint(label::KEY, string(key)).uint(label::STR, string(text)));
        }
        one.message(sample::LABEL, |new| new.uint(label::KEY, string("tid")).int(label::NUM, 12));
        one.message(sample::LABEL, |new| {
            new.uint(label::KEY, string("size")).int(label::NUM, -4).uint(label::NUM_UNIT, string("kb"))
        })
    }

    #[test]
    fn a_negative_value_is_kept_in_our_unit() {
        let seen = decode(-3, &[], |one| one);
        let sample = &seen.stacks[0];
        assert_eq!((sample.weight, &*sample.unit, sample.count), (-3072.0, "bytes", 1));
    }

    #[test]
    fn only_the_labels_that_name_a_thread_become_one() {
        let seen = decode(1, &[], four_labels);
        assert_eq!((&*seen.stacks[0].thread, seen.stacks[0].tid), ("worker", 12));
        assert_eq!(seen.stacks[0].labels, ["route=/cart", "size=-4 kb"]);
    }

    #[test]
    fn labels_become_roots_in_the_order_asked_for() {
        assert_eq!(decode(1, &["size", "route"], four_labels).folded(), ["worker;size=-4;route=/cart 1024"]);
    }
}
