//! A sample's first line: `TASK TIME: PERIOD EVENT: FLAGS FIELDS DATA-ADDRESS FRAME EXTRAS`, any of which may be missing.

use super::{
    extras,
    task::{NAME_COLUMNS, Spacing, Task},
    words::{ADDRESS_COLUMNS, Word, word_from, words},
};
use memchr::memmem;
use tracehost_sdk::decoding::decimal;

/// The columns of a period and of a time in microseconds, without the space before them.
const PERIOD_COLUMNS: usize = 10;
const TIME_COLUMNS: usize = 13;
/// The digits after the point of a time in microseconds.
const TIME_DECIMALS: usize = 6;
/// A name or a time of day may put some colons before that of the time.
const MAX_COLONS_TO_TIME: usize = 4;
/// A shorter number is no sign of a frame.
const LEAST_ADDRESS_DIGITS: usize = 3;
const RECORD: &[u8] = b"PERF_RECORD_";
/// What Intel PT says of the processor's state. perf prints these as it does samples.
const TRACE_NOTES: [&str; 9] = ["psb", "cbr", "mwait", "pwre", "exstop", "pwrx", "ptwrite", "evt", "iflag"];
/// The first words of `-F flags`.
const BRANCH_KINDS: [&str; 14] = [
    "call", "return", "jcc", "jmp", "int", "iret", "syscall", "sysret", "async", "hw", "tx", "tr", "vmentry", "vmexit",
];

#[derive(Debug, Default, Clone, Copy, PartialEq)]
pub enum Kind {
    #[default]
    Sample,
    /// A jump, call or return of a processor trace.
    Branch,
    /// `PERF_RECORD_LOST`, with its count.
    Lost(u64),
    /// Any other record that is no sample.
    Record,
    /// A line of `-F metric`, which repeats the start of its sample's.
    Metric,
}

#[derive(Debug, Default, PartialEq)]
pub struct Header<'a> {
    pub kind: Kind,
    pub task: Task<'a>,
    pub time: Option<Time>,
    pub period: Option<u64>,
    pub event: Option<&'a [u8]>,
    /// A tracepoint's fields, or other text that is not known.
    pub fields: &'a [u8],
    /// The frame, unless a call chain follows.
    pub frame: &'a [u8],
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Time {
    pub nanoseconds: u64,
    /// Whether it has as many decimals as perf prints.
    is_precise: bool,
}

impl Time {
    /// `SECONDS.FRACTION:`.
    #[inline]
    fn parse(word: &[u8]) -> Option<Self> {
        let word = word.strip_suffix(b":")?;
        let point = word.iter().position(|byte| *byte == b'.')?;
        let fraction = &word[point + 1..];
        let scale = 10u64.pow(9u32.checked_sub(fraction.len() as u32)?);
        let nanoseconds =
            decimal(&word[..point])?.checked_mul(1_000_000_000)?.checked_add(decimal(fraction)? * scale)?;
        Some(Self { nanoseconds, is_precise: fraction.len() >= TIME_DECIMALS })
    }
}

/// A thread's name may hold something like `1.5:` too, but hardly with six decimals.
fn find_time(line: &[u8]) -> Option<(Word<'_>, Time)> {
    let mut times = words(line, 0).filter_map(|word| Some((word, Time::parse(word.text)?)));
    let (word, time) = times.next()?;
    if time.is_precise || word.end() > NAME_COLUMNS {
        return Some((word, time));
    }
    times.find(|(_, later)| later.is_precise).or(Some((word, time)))
}

/// A line with a time and a period, split around them. The rest of it is mostly the same as in earlier lines.
pub struct Split<'a> {
    pub before: &'a [u8],
    pub nanoseconds: u64,
    pub period: u64,
    pub after: &'a [u8],
}

impl<'a> Split<'a> {
    #[inline]
    pub fn of(line: &'a [u8]) -> Option<Self> {
        let (start, colon, time) = memchr::memchr_iter(b':', line).take(MAX_COLONS_TO_TIME).find_map(|colon| {
            let start = line[..colon].iter().rposition(|byte| *byte <= b' ').map_or(0, |space| space + 1);
            Some((start, colon, Time::parse(&line[start..=colon]).filter(|time| time.is_precise)?))
        })?;
        let period = word_from(line, colon + 1).filter(|word| word.start > colon + 1)?;
        Some(Self {
            before: &line[..start],
            nanoseconds: time.nanoseconds,
            period: decimal(period.text)?,
            after: &line[period.end()..],
        })
    }
}

fn event_name(word: &[u8]) -> Option<&[u8]> {
    word.strip_suffix(b":").filter(|name| !name.is_empty() && !extras::is_label(word) && !word.starts_with(RECORD))
}

fn is_one_of(names: &[&str], word: &[u8]) -> bool {
    names.iter().any(|name| name.as_bytes() == word)
}

fn is_padded_period(word: Word) -> bool {
    let is_padded = if word.is_first() { word.width == PERIOD_COLUMNS } else { word.width > PERIOD_COLUMNS };
    is_padded && decimal(word.text).is_some()
}

/// Whether the word is the first after a line's task, period and event.
fn starts_rest(word: Word) -> bool {
    // Below a call chain, a branch's target has a line of its own.
    let is_arrow = word.text == b"=>" && word.is_first();
    is_arrow || word.is_address() || word.text.starts_with(RECORD) || extras::is_start(word.text)
}

impl<'a> Header<'a> {
    pub fn parse(line: &'a [u8]) -> Self {
        let mut header = Self::default();
        let rest = match find_time(line) {
            Some((word, time)) => {
                header.time = Some(time);
                header.take_around_time(line, word)
            }
            None => header.take_without_time(line),
        };
        if let Some(first) = word_from(line, rest) {
            header.take_frame(line, first);
            header.kind = header.kind_by_rest(line, first);
        }
        header
    }

    /// Takes the task, the period and the event, and gives where they end.
    fn take_around_time(&mut self, line: &'a [u8], time: Word) -> usize {
        let mut end = time.end();
        let mut next = word_from(line, end);
        let period = next.filter(|word| !word.is_address() && decimal(word.text).is_some());
        let after_period = period.map_or(next, |word| word_from(line, word.end()));
        let event = after_period.filter(|word| event_name(word.text).is_some());
        if let Some(word) = period.filter(|word| event.is_some() || is_padded_period(*word)) {
            self.period = decimal(word.text);
            end = word.end();
            next = after_period;
        }
        if let Some(word) = event.and(next) {
            self.event = event_name(word.text);
            end = word.end();
        }
        let is_padded = time.width > TIME_COLUMNS && period.map_or(event.is_none(), is_padded_period);
        self.task = Task::parse(line, time.start, if is_padded { Spacing::Padded } else { Spacing::Unknown });
        end
    }

    /// The same for a line that has no time to tell where the task ends.
    fn take_without_time(&mut self, line: &'a [u8]) -> usize {
        let mut last = None;
        let mut event = None;
        for word in words(line, 0).take_while(|word| !starts_rest(*word)) {
            // A colon within the columns of a name, as in `tmux: server`, is the name's if more follows.
            let is_in_name =
                || word.end() <= NAME_COLUMNS && word_from(line, word.end()).is_some_and(|next| !starts_rest(next));
            if event_name(word.text).is_some() && !is_in_name() {
                event = Some(word);
                break;
            }
            last = Some(word);
        }
        let period = last.filter(|word| is_padded_period(*word));
        self.period = period.and_then(|word| decimal(word.text));
        self.event = event.and_then(|word| event_name(word.text));
        let last_end = last.map_or(0, |word| word.end());
        let spacing = if event.is_none() || period.is_some() { Spacing::Padded } else { Spacing::Unknown };
        self.task = Task::parse(line, period.map_or(last_end, |word| word.start), spacing);
        event.map_or(last_end, |word| word.end())
    }

    /// The frame starts at the last address. Those before it are of `-F addr`, `data_src`, `weight` and so on.
    fn take_frame(&mut self, line: &'a [u8], first: Word) {
        // Where spaces were lost, as on a web page, the frame is known only by its place.
        let is_unpadded_address = first.is_hexadecimal()
            && (line.ends_with(b")") || (self.time.is_some() && first.text.len() >= LEAST_ADDRESS_DIGITS));
        let mut address = (first.is_address() || is_unpadded_address).then_some(first);
        let mut fields_end = address.map(|word| word.start);
        let mut first_extra = None;
        if address.is_none() && (extras::is_label(first.text) || first.text.starts_with(b"ABI:")) {
            return;
        }
        for word in words(line, first.end()) {
            if word.is_address() {
                address = Some(word);
                fields_end.get_or_insert(word.start);
            } else if address.is_some() && extras::is_start(word.text) {
                first_extra = Some(word);
                break;
            }
        }
        self.fields = line[first.start..fields_end.unwrap_or(line.len())].trim_ascii_end();
        let Some(address) = address else { return };
        let text = &line[address.start..];
        let first_extra = first_extra.map(|word| Word { start: word.start - address.start, ..word });
        let frame = &text[..extras::length_without(text, first_extra)];
        if !self.is_data(frame, address, first) {
            self.frame = frame;
        }
    }

    /// Whether the last address is one of data, since no instruction's address was printed after it.
    fn is_data(&self, text: &[u8], address: Word, first: Word) -> bool {
        let after = word_from(text, address.text.len().min(text.len()));
        if after.is_some_and(|word| word.text.starts_with(b"|")) {
            return true;
        }
        // An instruction's address has one more space before it, unless it starts the line.
        let is_first_field = address.start == first.start && !address.is_first();
        let may_be_data = is_first_field && address.width == ADDRESS_COLUMNS + 1;
        // perf names the address of data only for page faults.
        let is_fault = || self.event.is_some_and(|event| memmem::find(event, b"faults").is_some());
        may_be_data && (after.is_none_or(|word| word.width >= ADDRESS_COLUMNS && word.is_hexadecimal()) || is_fault())
    }

    fn kind_by_rest(&self, line: &[u8], first: Word) -> Kind {
        let rest = &line[first.start..];
        if first.text.starts_with(RECORD) {
            return rest.strip_prefix(b"PERF_RECORD_LOST lost ").and_then(decimal).map_or(Kind::Record, Kind::Lost);
        }
        if self.period.is_none() && self.event == Some(b"metric") {
            return Kind::Metric;
        }
        if self.period.is_none() && self.time.is_some() && is_one_of(&TRACE_NOTES, self.event.unwrap_or(first.text)) {
            return Kind::Record;
        }
        if self.is_branch(line, first) { Kind::Branch } else { Kind::Sample }
    }

    /// A branch has `=> TARGET`, or says what kind it is. A sample of the PMU's event `branches` does neither.
    fn is_branch(&self, line: &[u8], first: Word) -> bool {
        let rest = &line[first.start..];
        let is_branch_event = self.event.is_some_and(|event| event.starts_with(b"branches"));
        if is_branch_event && is_one_of(&BRANCH_KINDS, first.text) {
            return true;
        }
        // `--call-trace` prints a padded module, a tab and the callee.
        if self.event.is_none() && self.time.is_some() && self.frame.len() <= ADDRESS_COLUMNS {
            let is_start = first.text.starts_with(b"(") || is_one_of(&BRANCH_KINDS, first.text);
            if is_start && (memmem::find(rest, b")\t").is_some() || rest.ends_with(b" )")) {
                return true;
            }
        }
        let is_arrow = |at: usize| {
            let is_target = |word: Word| word.is_address() || (is_branch_event && word.is_hexadecimal());
            line[..=at].ends_with(b" =>") && word_from(line, at + 1).is_some_and(is_target)
        };
        memchr::memchr_iter(b'>', rest).any(|at| is_arrow(first.start + at))
    }

    /// Whether it has more than any line of text would.
    pub fn is_certain(&self) -> bool {
        let signs = [
            self.time.is_some(),
            self.event.is_some(),
            self.period.is_some(),
            self.task.cpu.is_some(),
            self.task.ids.is_some(),
            self.frame.len() >= LEAST_ADDRESS_DIGITS,
        ];
        let count = signs.iter().filter(|sign| **sign).count();
        match self.time {
            Some(_) if self.event.is_some() => true,
            Some(time) if time.is_precise => count >= 2 || self.fields.is_empty(),
            _ if self.fields.is_empty() => count >= 2,
            // Only a tracepoint has fields, and its name has a colon.
            _ => count >= 2 && self.event.is_some_and(|event| event.contains(&b':')),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{super::task::Ids, *};

    fn fields(line: &str) -> String {
        let header = Header::parse(line.as_bytes());
        let text = String::from_utf8_lossy;
        let number = |number: Option<u64>| number.map_or(String::new(), |number| number.to_string());
        let name = text(header.task.name);
        let Ids { pid, tid } = header.task.ids.unwrap_or(Ids::UNKNOWN);
        let cpu = number(header.task.cpu.map(u64::from));
        let time = number(header.time.map(|time| time.nanoseconds));
        let period = number(header.period);
        let event = text(header.event.unwrap_or_default());
        format!("{name}|{pid}/{tid}|{cpu}|{time}|{period}|{event}|{}", text(header.frame))
    }

    #[test]
    fn each_set_of_fields_before_the_frame_is_understood() {
        for (line, expected) in [
            ("Web 2  10/12 [003] 1.500000:     250000 cpu-clock:u:", "Web 2|10/12|3|1500000000|250000|cpu-clock:u|"),
            ("a:b 12 1.000000001: cycles:", "a:b|-1/12||1000000001||cycles|"),
            ("  dd    12 1.5:       7 cycles:      7f00 read (/x)", "dd|-1/12||1500000000|7|cycles|7f00 read (/x)"),
            ("sh    12     250000 cycles:", "sh|-1/12|||250000|cycles|"),
            ("sh    12 cycles:", "sh|-1/12||||cycles|"),
            ("sh    12", "sh|-1/12|||||"),
            (" 1234     250000 cycles:", "|-1/1234|||250000|cycles|"),
            (" 1234   3     2.000000: cycles:", "|-1/1234|3|2000000000||cycles|"),
            ("    250000 cycles:", "|-1/-1|||250000|cycles|"),
            ("              dd    12             7f00 read", "dd|-1/12|||||7f00 read"),
            ("sh 12 [000] 2.0: sched:sched_switch: prev_comm=sh", "sh|-1/12|0|2000000000||sched:sched_switch|"),
            ("sh 12 2.0:     250000", "sh|-1/12||2000000000|250000||"),
            ("sh 12 K     2.0: 5 cycles:", "sh|-1/12||2000000000|5|cycles|"),
            ("sh    12 [001] U     2026-01-02 03:04:05.000006 2.0: cycles:", "sh|-1/12|1|2000000000||cycles|"),
            ("      sh    12   3     2.000000: cycles:", "sh|-1/12|3|2000000000||cycles|"),
            ("      sh    11/12      3     2.000000: cycles:", "sh|11/12|3|2000000000||cycles|"),
            ("VM:  900 VCPU:001 sh    12 [-01] 2.0: cycles:", "sh|-1/12||2000000000||cycles|"),
            ("Render 1\t12 [001] 2.000000:\t\t5 cycles:", "Render 1|-1/12|1|2000000000|5|cycles|"),
        ] {
            assert_eq!(fields(line), expected, "{line}");
        }
    }

    #[test]
    fn a_threads_name_may_look_like_other_fields() {
        for name in ["tmux: server", "pool [2]", "worker 2", "v 1.5: x", "job 1/2", "a 1 K", "12", "cafe", ":12"] {
            for name in [name.to_owned(), format!("{name:>16}")] {
                for rest in ["   12 [003]     1.500000:          7 cycles:", "   12 cycles:", "   11/12", "   12"] {
                    let line = format!("{name} {rest}");
                    let task = Header::parse(line.as_bytes()).task;
                    // With no time of the sample's, the one in the name cannot be told from it.
                    if !name.contains("1.5:") || rest.contains("1.5") {
                        assert_eq!(task.name, name.trim().as_bytes(), "{line}");
                        assert_eq!(task.ids.map(|ids| ids.tid), Some(12), "{line}");
                    }
                }
            }
        }
        assert_eq!(fields("worker 2     1.500000:          7 cycles:"), "worker 2|-1/-1||1500000000|7|cycles|");
    }

    #[test]
    fn the_frame_is_found_among_the_other_fields() {
        let frames = ["f(int, int)+0x1 (/a b)", "f(int, int)+0x1", "f"];
        let befores =
            ["", "    7ffc00001000", "       1e05080021 |OP LOAD|LVL L1 hit|BLK  N/A             225", "  jcc   "];
        let afters = [
            "",
            " ABI:2    AX:0x1f                0",
            " 0x10/0x20/P/-/-/4/  0x30/0x40/M/-/-/0/COND",
            " ilen: 2 insn: 01 c2",
            "\t IPC: 0.50 (1/2)",
            "        1f001000 4K 2M",
            " N/A",
        ];
        for frame in frames {
            for before in befores {
                for after in afters {
                    let line = format!("sh 12 2.0: 5 cycles: {before}             7f00 {frame}{after}");
                    assert_eq!(Header::parse(line.as_bytes()).frame, format!("7f00 {frame}").as_bytes(), "{line}");
                }
            }
        }
    }

    #[test]
    fn the_symbols_of_a_branch_stack_do_not_join_the_frames() {
        for (rest, frame) in [
            ("f+0x1 (/a)g(int, int)+0x2(/a)/h+0x3(/a)/P/-/-/1/", "7f00 f+0x1 (/a)"),
            ("f+0x1g+0x2/h+0x3/P/-/-/1/", "7f00 f"),
            ("fg+0x2/h+0x3/P/-/-/1/", "7f00"),
        ] {
            let line = format!("sh 12 2.0: 5 cycles:              7f00 {rest}");
            assert_eq!(Header::parse(line.as_bytes()).frame, frame.as_bytes(), "{line}");
        }
    }

    #[test]
    fn an_address_of_data_is_no_frame() {
        for rest in [
            "cycles:     7ffc00001000",
            "cycles:     7ffc00001000             225",
            "cycles:       1e05080021 |OP LOAD|LVL L1 hit",
            "page-faults:     7ffc00001000 table+0x8 (/a)",
        ] {
            assert_eq!(Header::parse(format!("sh 12 2.0: 5 {rest}").as_bytes()).frame, b"", "{rest}");
        }
    }

    #[test]
    fn branches_and_records_are_told_from_samples() {
        for (rest, kind) in [
            ("1 branches:u:              7f00 f (/a) =>             7f80 g (/a)", Kind::Branch),
            ("1 branches: 7f00 f (/a) => 7f80 g (/a)", Kind::Branch),
            ("             7f00 =>             7f80", Kind::Branch),
            ("1 branches:   tr strt                  0 [unknown] ([unknown])", Kind::Branch),
            ("(/a                  )\t    g", Kind::Branch),
            ("9 branches:u:              7f00 f (/a)", Kind::Sample),
            ("9 branches:u:              7f00 f (/a) 0x10(/a)/0x20(/a)/P/-/-/4/", Kind::Sample),
            ("9 instructions:   jcc                  7f00 f (/a)", Kind::Sample),
            ("9 cycles:              7f00 JS:(a) => add (/tmp/perf-1.map)", Kind::Sample),
            ("power:state: 1 => 2", Kind::Sample),
            ("PERF_RECORD_COMM: sh:12/12", Kind::Record),
            ("PERF_RECORD_COMM exec: sh:12/12", Kind::Record),
            ("cbr:  cbr: 29 freq: 2900 MHz (242%)                 7f00 f (/a)", Kind::Record),
            ("PERF_RECORD_LOST lost 7", Kind::Lost(7)),
            ("\tmetric:    0.50 insn per cycle", Kind::Metric),
        ] {
            assert_eq!(Header::parse(format!("sh 12 2.000000: {rest}").as_bytes()).kind, kind, "{rest}");
        }
    }
}
