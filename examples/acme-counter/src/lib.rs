//! A vendor's collector with a format of its own: `ACME1 `, the counter's path and a newline, then pairs of
//! little-endian 32-bit words, which are the uptime in hundredths of a second and the value.

use tracehost_sdk::{
    Collector, Decoder, Error, Result, artifacts, capture, rows,
    target::{self, Process},
};

const MAGIC: &str = "ACME1 ";
const ARTIFACT: &str = "counter.acme";

struct Acme {
    counter: String,
    poller: Option<Process>,
}
tracehost_sdk::plugin!(Acme: collector, decoder);

#[derive(serde::Deserialize)]
struct Options {
    counter: String,
}

impl Collector for Acme {
    type Options = Options;

    fn prepare(Options { counter }: Options) -> Result<Self> {
        if !counter.starts_with("/sys/") || target::read_text(&counter)?.is_none_or(|text| text.parse::<u64>().is_err())
        {
            return Err(Error::Usage(format!("{counter} is not a file under /sys that holds a number")));
        }
        capture::append(ARTIFACT, format!("{MAGIC}{counter}\n").as_bytes())?;
        capture::declare(ARTIFACT, "acme-counter", Some("boottime"))?;
        Ok(Self { counter, poller: None })
    }

    fn start(&mut self) -> Result {
        // The host pipes the bytes into the capture. They never pass through this plugin.
        self.poller = Some(target::spawn(&["sh", "-c", include_str!("poll.sh"), &self.counter], Some(ARTIFACT))?);
        Ok(())
    }

    fn stop(&mut self) -> Result {
        if let Some(poller) = &self.poller {
            poller.signal("TERM")?;
            poller.wait(5000)?;
        }
        Ok(())
    }
}

impl Decoder for Acme {
    fn decode() -> Result {
        let bytes = artifacts::read_all(0)?;
        let rest = bytes.strip_prefix(MAGIC.as_bytes()).ok_or("it is not an ACME file")?;
        let (name, pairs) =
            rest.split_at(rest.iter().position(|byte| *byte == b'\n').ok_or("its header is cut short")?);
        let track = rows::add_track(&String::from_utf8_lossy(name), "counter", "");
        let words: Vec<u32> = pairs[1..].as_chunks().0.iter().map(|word| u32::from_le_bytes(*word)).collect();
        let row = |[time, value]: &[u32; 2]| rows::Counter {
            track,
            time: u64::from(*time) * 10_000_000,
            value: (*value).into(),
        };
        Ok(rows::add_counters(&words.as_chunks().0.iter().map(row).collect::<Vec<_>>())?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use tracehost_sdk::harness::Harness;

    #[test]
    fn each_whole_pair_becomes_a_row() {
        let seen = Harness::default().artifact(ARTIFACT, b"ACME1 /sys/x\n\x02\0\0\0\x07\0\0\0\x03\0").decode::<Acme>();
        assert_eq!(seen.counters.iter().map(|row| (row.time, row.value)).collect::<Vec<_>>(), [(20_000_000, 7.0)]);
    }
}
