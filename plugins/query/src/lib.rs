//! `query`: runs the user's SQL over the view, and prints the rows.

mod formats;
mod parameters;
mod prompt;
mod schema;
mod session;

use formats::Format;
use session::Session;
use tracehost_sdk::{Error, Exporter, Result, context, output, view::View};

#[derive(serde::Deserialize, Default)]
#[serde(default, rename_all = "kebab-case")]
struct Options {
    sql: Option<String>,
    file: Option<String>,
    param: Vec<String>,
    format: Format,
    schema: bool,
    fail_if_rows: bool,
}

struct Query;
tracehost_sdk::plugin!(Query: exporter);

/// No rows are no proof where some were lost, or a filter has kept nothing.
fn gate(rows: u64, view: &View) -> Result {
    let mut failures = view.gate_faults(100.0);
    let unmatched = view.findings()?.into_iter().filter(|finding| finding.kind == "unmatched-filter");
    failures.extend(unmatched.map(|finding| finding.message));
    match rows {
        0 => {}
        1 => failures.insert(0, "the query gave 1 row".into()),
        _ => failures.insert(0, format!("the query gave {rows} rows")),
    }
    if failures.is_empty() {
        return Ok(());
    }
    output::commit()?;
    Err(failures.join("; ").into())
}

impl Exporter for Query {
    type Options = Options;

    fn export(options: Options) -> Result {
        let parameters = options.param.iter().map(|text| parameters::parse(text)).collect::<Result<_>>()?;
        let mut session = Session::open(options.format, parameters)?;
        let mut file = output::File::create()?;
        if options.schema {
            schema::write(&session, None, &mut file)?;
            return file.close();
        }
        let can_prompt = !options.fail_if_rows && output::is_terminal() && context::setting("can-prompt").is_some();
        let sql = match (options.sql, &options.file) {
            (Some(sql), _) => sql,
            (None, Some(_)) => context::read_text("file", 0)?,
            (None, None) if can_prompt => return prompt::run(session, file),
            (None, None) => {
                return Err(Error::Usage("give a query, or --file FILE; `--file -` reads standard input".into()));
            }
        };
        let printed = session.run(&sql, &mut file).map_err(|error| match &options.file {
            Some(name) => session::naming(name, error),
            None => error,
        })?;
        file.close()?;
        match printed {
            None => Err(Error::Usage("the query has no SELECT".into())),
            Some(rows) if options.fail_if_rows => gate(rows, &session.view),
            Some(_) => Ok(()),
        }
    }
}
