//! Telling the user of findings: those that could change the answer, once, and with `-v` all.

use crate::{Host, Reported};
use anyhow::Result;
use std::collections::{BTreeMap, HashSet};
use tracehost_base::lock;
use tracehost_model::{Finding, FindingKind, Id, Profile, Severity, count_of, text};
use tracehost_runtime::Recording;

/// How many binaries one line names.
const MAX_NAMES_SHOWN: usize = 2;
/// How many lines tell of findings of one kind. Of a whole fleet, a few inputs speak for the rest.
const MAX_LINES_PER_KIND: usize = 4;

/// The first `shown` names, and how many more there are.
pub(crate) fn name_some(names: impl ExactSizeIterator<Item = String>, shown: usize) -> String {
    let hidden = names.len().saturating_sub(shown);
    let list = names.take(shown).collect::<Vec<_>>().join(", ");
    if hidden == 0 { list } else { format!("{list} and {hidden} more (-v names them)") }
}

/// What the user has been told in this run.
#[derive(Default)]
pub(crate) struct Told(HashSet<(FindingKind, String)>);

impl Told {
    /// False: they have been told of it before. A binary is known by its name, since its share depends on the inputs.
    fn insert(&mut self, finding: &Finding, profile: &Profile) -> bool {
        // One exporter may show only some of the events that another has shown.
        if finding.kind == FindingKind::SamplingError {
            let told = self.0.len();
            self.0.extend(finding.subject.split(", ").map(|error| (finding.kind, error.into())));
            return self.0.len() > told;
        }
        let key = if finding.kind.is_of_names() { finding.subject.clone() } else { line_of(finding, profile).text };
        self.0.insert((finding.kind, key))
    }
}

#[derive(Debug, PartialEq)]
struct Line {
    severity: Severity,
    text: String,
}

fn line_of(finding: &Finding, profile: &Profile) -> Line {
    let message = finding.with_remedy_after(finding.message());
    let text = match profile.sources.get(finding.source.index()) {
        Some(source) => format!("{}: {message}", source.name),
        None => message,
    };
    Line { severity: finding.severity(), text }
}

/// One line for findings about binaries, which have one kind and one remedy. Many small shares make a large one.
fn line_of_names(mut findings: Vec<&Finding>) -> Line {
    findings.sort_by(|one, other| other.share.unwrap_or(1.0).total_cmp(&one.share.unwrap_or(1.0)));
    let together = Finding { share: findings.iter().map(|finding| finding.share).sum(), ..findings[0].clone() };
    let significant = findings.iter().take_while(|finding| finding.severity() > Severity::Detail).count();
    let (named, others) = findings.split_at(significant.clamp(1, MAX_NAMES_SHOWN));
    Line {
        severity: together.severity(),
        text: together.with_remedy_after(Finding::message_of_names(named, others.len())),
    }
}

/// The lines for findings of one kind, without `-v`.
fn summarize(kind: FindingKind, findings: Vec<&Finding>, profile: &Profile) -> Vec<Line> {
    let mut lines: Vec<Line> = if kind.is_of_names() {
        let mut by_remedy = BTreeMap::<Option<&str>, Vec<&Finding>>::new();
        for finding in findings {
            by_remedy.entry(finding.remedy.as_deref()).or_default().push(finding);
        }
        by_remedy.into_values().map(line_of_names).collect()
    } else {
        findings.into_iter().map(|finding| line_of(finding, profile)).collect()
    };
    lines.retain(|line| line.severity > Severity::Detail);
    if lines.len() > MAX_LINES_PER_KIND {
        let hidden = (lines.len() - MAX_LINES_PER_KIND) as u64;
        let severity = lines[MAX_LINES_PER_KIND].severity;
        lines.truncate(MAX_LINES_PER_KIND);
        lines.push(Line { severity, text: format!("-v shows {} of this kind", count_of(hidden, "more finding")) });
    }
    lines
}

impl Host {
    /// A message that quotes a recording, whose names may hold newlines.
    pub(crate) fn say_of_input(&self, level: &str, message: &str) {
        self.ui.message(level, &text::one_line(message));
    }

    pub(crate) fn warn_of_input(&self, message: &str) {
        self.say_of_input("warning", message);
    }

    /// Prints those of `findings` that the user should see, and has not seen in this run.
    pub(crate) fn report_findings<'a>(&self, profile: &Profile, findings: impl IntoIterator<Item = &'a Finding>) {
        let mut by_kind = BTreeMap::<FindingKind, Vec<&Finding>>::new();
        for finding in findings {
            // Those are errors, which come last.
            if finding.kind != FindingKind::ReadFailure && lock(&self.told).insert(finding, profile) {
                by_kind.entry(finding.kind).or_default().push(finding);
            }
        }
        for (kind, findings) in by_kind {
            let lines = if self.settings.verbose {
                findings.into_iter().map(|finding| line_of(finding, profile)).collect()
            } else {
                summarize(kind, findings, profile)
            };
            for line in lines {
                let level = if line.severity == Severity::Warning { "warning" } else { "note" };
                self.say_of_input(level, &line.text);
            }
        }
    }

    /// Notes that the user knows of these findings already.
    pub(crate) fn skip_findings<'a>(&self, profile: &Profile, findings: impl IntoIterator<Item = &'a Finding>) {
        for finding in findings {
            lock(&self.told).insert(finding, profile);
        }
    }

    /// Prints what the inputs lacked.
    pub(crate) fn report_input_findings(&self, profile: &Profile) {
        self.report_findings(profile, profile.sources.iter().flat_map(|source| &source.findings));
    }

    /// Fails if the reading of any file stopped midway. Call it once the outputs are written.
    pub(crate) fn fail_if_unread(&self, recording: &Recording) -> Result<()> {
        let mut outcome = Ok(());
        for source in &recording.profile.sources {
            for failure in source.findings.iter().filter(|finding| finding.kind == FindingKind::ReadFailure) {
                self.say_of_input("error", &format!("{} was read only in part: {}", source.name, failure.subject));
                outcome = Err(Reported::FAILED.into());
            }
        }
        outcome
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines(thousandths: &[u64]) -> Vec<String> {
        let finding = |(name, share): (char, &u64)| {
            Finding::new(FindingKind::MissingSymbols, name).with_share(*share, 1000).with_remedy("fix it")
        };
        let findings: Vec<Finding> = ('a'..).zip(thousandths).map(finding).collect();
        let lines = summarize(FindingKind::MissingSymbols, findings.iter().collect(), &Profile::default());
        lines.into_iter().map(|line| line.text).collect()
    }

    #[test]
    fn binaries_share_one_line_if_together_they_matter() {
        assert_eq!(lines(&[4, 5]), [""; 0]);
        assert_eq!(lines(&[4, 5, 3]), ["there are no symbols for b (in 0.5% of the samples) and 2 more; fix it"]);
        assert_eq!(
            lines(&[20, 500, 30]),
            ["there are no symbols for b (in 50% of the samples), c (3.0%) and 1 more; fix it"]
        );
    }
}
