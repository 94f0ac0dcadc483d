//! The lines of `perf script`. Each field may be missing, so some are told apart by the width that perf pads them to.

use tracehost_sdk::decoding::decimal;

/// The columns that a period and an address take, with the space before them.
const PERIOD_WIDTH: usize = 11;
const ADDRESS_WIDTH: usize = 17;
const INLINED: &str = " (inlined)";

/// A sample's first line: `COMM PID/TID [CPU] TIME: PERIOD EVENT: FIELDS FRAME`.
#[derive(Debug, Default, PartialEq)]
pub struct Header<'a> {
    /// `COMM PID/TID`, for [`Task::parse`].
    pub task: &'a [u8],
    pub cpu: Option<u32>,
    pub time: Option<u64>,
    pub period: Option<u64>,
    pub event: Option<&'a [u8]>,
    /// A tracepoint's fields, or a record that is no sample.
    pub fields: &'a [u8],
    /// The frame of a sample that has no call chain.
    pub frame: &'a [u8],
}

#[derive(Clone, Copy)]
struct Word<'a> {
    text: &'a [u8],
    start: usize,
    /// Its length with the white space before it.
    width: usize,
}

impl Word<'_> {
    fn end(&self) -> usize {
        self.start + self.text.len()
    }

    fn is_address(&self) -> bool {
        self.width >= ADDRESS_WIDTH && hexadecimal(self.text).is_some()
    }
}

fn words(line: &[u8], mut at: usize) -> impl Iterator<Item = Word<'_>> {
    std::iter::from_fn(move || {
        let start = at + line[at..].iter().position(|byte| *byte > b' ')?;
        let end = line[start..].iter().position(|byte| *byte <= b' ').map_or(line.len(), |length| start + length);
        let width = end - std::mem::replace(&mut at, end);
        Some(Word { text: &line[start..end], start, width })
    })
}

fn hexadecimal(digits: &[u8]) -> Option<u64> {
    u64::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
}

/// `SECONDS.FRACTION:` in nanoseconds.
fn time(word: &[u8]) -> Option<u64> {
    let word = word.strip_suffix(b":")?;
    let point = word.iter().position(|byte| *byte == b'.')?;
    let fraction = &word[point + 1..];
    let scale = 10u64.pow(9u32.checked_sub(fraction.len() as u32)?);
    decimal(&word[..point])?.checked_mul(1_000_000_000)?.checked_add(decimal(fraction)? * scale)
}

fn cpu(word: &[u8]) -> Option<u32> {
    decimal(word.strip_prefix(b"[")?.strip_suffix(b"]")?)?.try_into().ok()
}

fn event(word: &[u8]) -> Option<&[u8]> {
    word.strip_suffix(b":").filter(|name| !name.is_empty())
}

impl<'a> Header<'a> {
    pub fn parse(line: &'a [u8]) -> Self {
        let mut header = Self::default();
        let timed = words(line, 0).find_map(|word| Some((word, time(word.text)?)));
        let mut at = 0;
        if let Some((word, time)) = timed {
            header.time = Some(time);
            header.take_task(&line[..word.start]);
            at = word.end();
        }
        let mut before = None;
        // After a time, only a period stands before the event.
        for word in words(line, at).take(if timed.is_some() { 2 } else { usize::MAX }) {
            if let Some(name) = event(word.text) {
                header.event = Some(name);
                let period = before.filter(|word: &Word| timed.is_some() || word.width >= PERIOD_WIDTH);
                header.period = period.and_then(|word| decimal(word.text));
                if timed.is_none() {
                    let first = if header.period.is_some() { period.unwrap_or(word) } else { word };
                    header.take_task(&line[..first.start]);
                }
                header.take_rest(line, word.end());
                return header;
            }
            if word.is_address() || word.text.starts_with(b"PERF_RECORD_") {
                break;
            }
            before = Some(word);
        }
        if let Some(word) = before.filter(|word| word.width >= PERIOD_WIDTH && (timed.is_some() || word.start > 16)) {
            header.period = decimal(word.text);
        }
        let period = before.take_if(|_| header.period.is_some());
        header.take_rest(line, period.map_or(at, |word| word.end()));
        if timed.is_none() {
            let task = period.map_or(std::mem::take(&mut header.fields), |word| &line[..word.start]);
            header.take_task(task);
        }
        header
    }

    fn take_task(&mut self, text: &'a [u8]) {
        self.task = text.trim_ascii();
        // `-F misc` adds letters after the CPU.
        let start = self.task.iter().rposition(|byte| *byte == b'[').unwrap_or(0);
        let mut after = words(self.task, start);
        if let Some(cpu) = after.next().and_then(|word| cpu(word.text))
            && after.all(|word| word.text.iter().all(u8::is_ascii_alphabetic))
        {
            self.cpu = Some(cpu);
            self.task = self.task[..start].trim_ascii_end();
        }
    }

    fn take_rest(&mut self, line: &'a [u8], at: usize) {
        // With `-F addr`, the address of the data comes first.
        let padded = words(line, at).filter(Word::is_address).last();
        let plain = || words(line, at).next().filter(|word| at > 0 && hexadecimal(word.text).is_some());
        let start = padded.or_else(plain).map_or(line.len(), |word| word.start);
        self.fields = line[at..start].trim_ascii();
        self.frame = &line[start..];
    }

    /// Whether it has more than any line of text would.
    pub fn is_certain(&self) -> bool {
        let has_ids = Task::parse(self.task).tid != -1;
        let signs = [self.time.is_some(), self.event.is_some(), self.cpu.is_some(), has_ids, !self.frame.is_empty()];
        signs.iter().filter(|sign| **sign).count() >= 2 && (self.fields.is_empty() || self.time.is_some())
    }
}

#[derive(Debug, PartialEq)]
pub struct Task<'a> {
    pub name: &'a [u8],
    pub pid: i32,
    pub tid: i32,
}

impl<'a> Task<'a> {
    pub fn parse(text: &'a [u8]) -> Self {
        let start = text.iter().rposition(u8::is_ascii_whitespace).map_or(0, |space| space + 1);
        let ids = || {
            let word = str::from_utf8(&text[start..]).ok()?;
            let (pid, tid) = word.split_once('/').unwrap_or(("-1", word));
            Some(Self { name: text[..start].trim_ascii_end(), pid: pid.parse().ok()?, tid: tid.parse().ok()? })
        };
        ids().unwrap_or(Self { name: text, pid: -1, tid: -1 })
    }
}

/// `ADDRESS SYMBOL+OFFSET (MODULE)`.
#[derive(Debug, PartialEq)]
pub struct Frame<'a> {
    pub address: u64,
    /// Empty if unknown.
    pub symbol: &'a str,
    pub module: &'a str,
    pub inlined: bool,
}

/// Splits ` (MODULE)` off the end. Both a symbol and a path may hold parentheses.
fn split_module(text: &str) -> Option<(&str, &str)> {
    let inner = text.strip_suffix(')')?;
    let is_start = |at: &usize| *at == 0 || inner[..*at].ends_with(' ');
    let starts = || inner.match_indices('(').map(|(at, _)| at).filter(is_start);
    let path = starts().find(|at| inner[at + 1..].starts_with(['/', '[']));
    let is_name =
        |name: &str| matches!(name, "inlined" | "unknown" | "") || (name.contains('.') && !name.contains(' '));
    let at = path.or(starts().next_back().filter(|at| is_name(&inner[at + 1..])))?;
    Some((inner[..at].trim_end(), &inner[at + 1..]))
}

impl<'a> Frame<'a> {
    pub fn parse(line: &'a str) -> Option<Self> {
        let line = line.trim();
        let (address, rest) = line.split_once(' ').unwrap_or((line, ""));
        let (symbol, module) = split_module(rest).unwrap_or((rest, ""));
        let is_offset = |offset: &str| offset.bytes().all(|digit| digit.is_ascii_hexdigit());
        let symbol = symbol.rsplit_once("+0x").filter(|(_, offset)| is_offset(offset)).map_or(symbol, |(name, _)| name);
        let inlined = module == "inlined";
        Some(Self {
            address: hexadecimal(address.as_bytes())?,
            symbol: if symbol == "[unknown]" { "" } else { symbol.trim() },
            module: if inlined || module == "unknown" { "" } else { module },
            inlined,
        })
    }
}

/// What `-F srcline` prints below a frame: `FILE:LINE`, or `MODULE[ADDRESS]` where that is unknown.
#[derive(Clone, Default)]
pub struct SourceLine<Text> {
    /// Empty if unknown.
    pub file: Text,
    pub line: u32,
    /// Whether the frame above it is inlined.
    pub inlined: bool,
}

impl<'a> SourceLine<&'a str> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let text = text.strip_prefix("  ").filter(|rest| !rest.starts_with(' '))?;
        let unknown = Self { inlined: text.ends_with(INLINED), ..Self::default() };
        let text = text.strip_suffix(INLINED).unwrap_or(text);
        match text.rsplit_once(':').and_then(|(file, line)| Some((file, line.parse().ok()?))) {
            Some((file, line)) if !file.is_empty() && file != "??" => Some(Self { file, line, ..unknown }),
            Some(_) => Some(unknown),
            None => (text.ends_with(']') && !text.contains(' ')).then_some(unknown),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fields(line: &str) -> String {
        let header = Header::parse(line.as_bytes());
        let text = String::from_utf8_lossy;
        let task = Task::parse(header.task);
        let number = |number: Option<u64>| number.map_or(String::new(), |number| number.to_string());
        let cpu = number(header.cpu.map(u64::from));
        let time = number(header.time);
        let period = number(header.period);
        let event = text(header.event.unwrap_or_default());
        format!("{}|{}/{}|{cpu}|{time}|{period}|{event}|{}", text(task.name), task.pid, task.tid, text(header.frame))
    }

    #[test]
    fn each_usual_set_of_fields_is_understood() {
        let cases = [
            (
                "Web Content 2  10/12 [003] 1.500000:     250000 cpu-clock:u:",
                "Web Content 2|10/12|3|1500000000|250000|cpu-clock:u|",
            ),
            ("a:b 12 1.000000001: cycles:", "a:b|-1/12||1000000001||cycles|"),
            (
                "              dd    12 1.5:       7 cycles:      7f00 read (/x)",
                "dd|-1/12||1500000000|7|cycles|7f00 read (/x)",
            ),
            ("sh    12     250000 cycles:", "sh|-1/12|||250000|cycles|"),
            ("sh    12 cycles:", "sh|-1/12||||cycles|"),
            ("sh    12", "sh|-1/12|||||"),
            ("              dd    12             7f00 read", "dd|-1/12|||||7f00 read"),
            ("sh 12 [000] 2.0: sched:sched_switch: prev_comm=sh", "sh|-1/12|0|2000000000||sched:sched_switch|"),
            ("sh 12 2.0:     250000", "sh|-1/12||2000000000|250000||"),
        ];
        for (line, expected) in cases {
            assert_eq!(fields(line), expected, "{line}");
        }
    }

    #[test]
    fn parentheses_belong_to_the_symbol_or_to_the_path() {
        let parts = |line| Frame::parse(line).map(|frame| (frame.symbol, frame.module, frame.inlined));
        assert_eq!(
            parts("\t 1f f(void (*)(int))+0x1 (/a (1)/b (deleted))"),
            Some(("f(void (*)(int))", "/a (1)/b (deleted)", false))
        );
        assert_eq!(
            parts("\t 1f std::function<void (int)>::operator()(int)"),
            Some(("std::function<void (int)>::operator()(int)", "", false))
        );
        assert_eq!(parts("\t 1f g+0x4 (inlined)"), Some(("g", "", true)));
        assert_eq!(parts("\t 1f ([vdso])"), Some(("", "[vdso]", false)));
    }
}
