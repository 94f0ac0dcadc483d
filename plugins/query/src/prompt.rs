//! The prompt, with a few of the commands of SQLite's shell.

use crate::{schema, session::Session};
use std::io::Write;
use tracehost_sdk::{Result, output::File, sql, text};

const HELP: &str = "\
End a statement with ;  Ctrl-C stops it, and Ctrl-D leaves.
  .tables          List the tables
  .schema [TABLE]  List their columns, and the helper functions
  .mode FORMAT     Print rows as table, csv, json or markdown
  .quit            Leave
";

enum Next {
    Prompt,
    Quit,
}

fn obey(input: &str, session: &mut Session, file: &mut File) -> Result<Next> {
    let words: Vec<&str> = input.trim().trim_end_matches(';').split_whitespace().collect();
    match words[..] {
        [".quit" | ".exit" | ".q"] => return Ok(Next::Quit),
        [".tables"] => {
            let rows: Vec<_> = session.tables().into_iter().map(|table| vec![table.name, table.about]).collect();
            file.put(text::table(&rows, 0))?;
        }
        [".schema"] => schema::write(session, None, file)?,
        [".schema", table] => schema::write(session, Some(table), file)?,
        [".mode", format] => {
            session.format =
                serde_json::from_value(format.into()).map_err(|_| "the formats are table, csv, json and markdown")?;
        }
        [command, ..] if command.starts_with('.') => file.put(HELP)?,
        _ => drop(session.run(input, file)?),
    }
    Ok(Next::Prompt)
}

pub fn run(mut session: Session, mut file: File) -> Result {
    file.put("End a statement with ;  .help lists the commands, and Ctrl-D leaves.\n")?;
    loop {
        file.flush()?;
        let Some(input) = sql::prompt() else { break };
        match obey(&input, &mut session, &mut file) {
            Ok(Next::Prompt) => {}
            Ok(Next::Quit) => break,
            Err(error) => file.put(format!("error: {}\n", text::plain(&error.to_string())))?,
        }
    }
    file.close()
}
