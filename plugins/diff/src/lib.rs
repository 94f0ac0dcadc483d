//! `diff`: how each function's share of the samples changed from one input to another.

use foldhash::HashMap;
use serde_json::json;
use tracehost_plugin_shared::{
    flame::Flame,
    text::{percent, plain, table},
};
use tracehost_sdk::{
    Error, Exporter, Result, context, output,
    profile::{self, Detail, Row, Stacks},
};

struct Diff;
tracehost_sdk::plugin!(Diff: exporter);

/// How many standard errors a change must span. Among a thousand unchanged functions, chance passes it about
/// three times in a hundred comparisons, and then the threshold still has to be met.
const SIGNIFICANT: f64 = 4.0;

#[derive(serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Options {
    format: String,
    by: String,
    fail_above: Option<f64>,
    limit: u64,
}

/// Samples and period, before and after.
type Sums = [(u64, u64); 2];

struct Change {
    function: String,
    sums: Sums,
    shares: [f64; 2],
    points: f64,
    significant: bool,
}

fn add(sums: &mut Sums, side: usize, row: &Row) {
    sums[side] = (sums[side].0 + row.samples, sums[side].1.saturating_add(row.period));
}

/// The two-proportion z-test on sample counts.
fn is_significant(counts: [u64; 2], totals: [u64; 2]) -> bool {
    let ([a, b], [m, n]) = (counts.map(|count| count as f64), totals.map(|total| total as f64));
    let pooled = (a + b) / (m + n);
    (b / n - a / m).abs() > SIGNIFICANT * (pooled * (1.0 - pooled) * (1.0 / m + 1.0 / n)).sqrt()
}

fn changes(stacks: &Stacks, rows: &[(usize, Row)], totals: Sums, by_total: bool) -> Vec<Change> {
    // Code without symbols goes by its module's name, which each input has a frame of its own for.
    let mut functions: HashMap<String, usize> = HashMap::default();
    let of_frame: Vec<usize> = stacks
        .frames
        .iter()
        .enumerate()
        .map(|(index, frame)| *functions.entry(stacks.label(frame)).or_insert(index))
        .collect();
    let mut sums = vec![(Sums::default(), usize::MAX); of_frame.len()];
    for (number, (side, row)) in rows.iter().enumerate() {
        for frame in stacks.frames_of(row.stack).take(if by_total { usize::MAX } else { 1 }) {
            let (sums, last) = &mut sums[of_frame[frame]];
            if std::mem::replace(last, number) != number {
                add(sums, *side, row);
            }
        }
    }
    let change = |(function, index): (String, usize)| {
        let sums = sums[index].0;
        let shares = [0, 1].map(|side| percent(sums[side].1, totals[side].1));
        Change {
            function,
            sums,
            shares,
            points: shares[1] - shares[0],
            significant: is_significant(sums.map(|sum| sum.0), totals.map(|sum| sum.0)),
        }
    };
    let mut changes: Vec<Change> =
        functions.into_iter().map(change).filter(|change| change.sums != Sums::default()).collect();
    changes.sort_by(|a, b| b.points.abs().total_cmp(&a.points.abs()).then_with(|| a.function.cmp(&b.function)));
    changes
}

impl Exporter for Diff {
    type Options = Options;

    fn export(options: Options) -> Result {
        let [before, after] = &profile::sources()[..] else {
            return Err(Error::Usage("it needs two inputs: -i BEFORE -i AFTER".into()));
        };
        let (stacks, events, threads) = (Stacks::load(Detail::Name)?, profile::events(), profile::threads());
        let mut rows: Vec<(usize, Row)> = stacks
            .totals(&["source"])?
            .map(|row| row.map(|row| (threads[row.thread].source as usize, row)))
            .collect::<Result<_>>()?;
        let mut totals = vec![Sums::default(); events.len()];
        rows.iter().for_each(|(side, row)| add(&mut totals[row.event], *side, row));
        let shared: Vec<usize> =
            (0..events.len()).filter(|event| totals[*event].iter().all(|side| side.0 > 0)).collect();
        let event = *shared.first().ok_or("the two inputs have samples of no event in common")?;
        if shared.len() > 1 {
            context::note(&format!("comparing {}; choose another event with --event", events[event].name));
        }
        rows.retain(|(_, row)| row.event == event);
        let (totals, name) = (totals[event], &events[event].name);
        let changes = changes(&stacks, &rows, totals, options.by == "total");
        let regressed =
            |change: &&Change| change.significant && options.fail_above.is_some_and(|limit| change.points > limit);
        match options.format.as_str() {
            "svg" => {
                let mut flame = Flame::new(&stacks, totals[1].0);
                flame.add(
                    &[],
                    rows.iter()
                        .map(|(side, row)| (row.stack, if *side == 1 { [row.samples, 0] } else { [0, row.samples] })),
                );
                flame.write(
                    &format!("{} against {}: red grew, blue shrank", after.name, before.name),
                    "samples",
                    true,
                )?;
            }
            "json" => {
                let side = |sum: (u64, u64)| json!({"samples": sum.0, "period": sum.1});
                let row = |c: &Change| {
                    json!({"symbol": c.function, "before": side(c.sums[0]), "after": side(c.sums[1]), "before_percent": c.shares[0], "after_percent": c.shares[1],
                           "change": c.points, "significant": c.significant, "regressed": regressed(&c)})
                };
                let report = json!({"event": name, "before": side(totals[0]), "after": side(totals[1]), "rows": changes.iter().map(row).collect::<Vec<_>>()});
                output::write(format!("{report}\n").as_bytes())?;
            }
            _ => {
                let row = |c: &Change| {
                    vec![
                        format!("{:.2}%", c.shares[0]),
                        format!("{:.2}%", c.shares[1]),
                        format!("{:+.2}", c.points),
                        if c.significant { "" } else { "noise" }.into(),
                        c.function.clone(),
                    ]
                };
                let header = ["before", "after", "change", "", "function"].map(String::from).to_vec();
                let rows: Vec<_> = [header]
                    .into_iter()
                    .chain(
                        changes
                            .iter()
                            .take(if options.limit == 0 { usize::MAX } else { options.limit as usize })
                            .map(row),
                    )
                    .collect();
                output::write(
                    format!(
                        "{}: {} samples before, {} after\n{}",
                        plain(name),
                        totals[0].0,
                        totals[1].0,
                        table(&rows, 3)
                    )
                    .as_bytes(),
                )?;
            }
        }
        let grown: Vec<String> = changes
            .iter()
            .filter(regressed)
            .map(|c| format!("{} grew from {:.2}% to {:.2}%", c.function, c.shares[0], c.shares[1]))
            .collect();
        output::commit()?;
        if grown.is_empty() { Ok(()) } else { Err(grown.join("; ").into()) }
    }
}

#[cfg(test)]
mod tests {
    use super::is_significant;

    #[test]
    fn the_same_change_is_noise_among_few_samples_and_real_among_many() {
        assert!(!is_significant([10, 20], [100, 100]));
        assert!(is_significant([1000, 4000], [10_000, 20_000]));
        assert!(!is_significant([100, 300], [100, 300]));
    }
}
