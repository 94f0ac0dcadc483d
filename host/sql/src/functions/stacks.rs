//! `stack_text(STACK_ID [, SEPARATOR])` and `stack_has(STACK_ID, FUNCTION)`.

use super::PURE;
use crate::session::{Session, failure};
use foldhash::HashMap;
use rusqlite::{
    Connection, Result,
    functions::Context,
    types::{FromSqlResult, ValueRef},
};
use std::sync::{Mutex, PoisonError};
use tracehost_manifest::star_matches;
use tracehost_model::short_name;
use tracehost_tables::NamedStacks;

/// The stacks, and the one that the first argument names. None if that is null.
fn stack<'a>(context: &Context, session: &'a Session) -> Result<Option<(&'a NamedStacks, usize)>> {
    if context.get_raw(0) == ValueRef::Null {
        return Ok(None);
    }
    let stacks = session.tables.context().stacks().map_err(failure)?;
    match context.get::<u32>(0) {
        Ok(id) if (id as usize) < stacks.stacks.tree.parents().len() => Ok(Some((stacks, id as usize))),
        _ => Err(failure("the first argument of stack_text() and stack_has() must be a stack_id")),
    }
}

/// Outermost first, as in folded stacks.
fn stack_text(context: &Context, session: &Session) -> Result<Option<String>> {
    let Some((stacks, stack)) = stack(context, session)? else { return Ok(None) };
    let separator = if context.len() > 1 { context.get::<String>(1)? } else { ";".into() };
    let mut labels: Vec<&str> = stacks.frames_of(stack).map(|frame| stacks.label(frame)).collect();
    labels.reverse();
    session.memory().grow_to(labels.iter().map(|label| label.len() + separator.len()).sum())?;
    Ok(Some(labels.join(&separator)))
}

struct Pattern {
    text: String,
    /// By frame.
    matches: Mutex<HashMap<usize, bool>>,
}

impl Pattern {
    fn new(text: ValueRef) -> FromSqlResult<Self> {
        Ok(Self { text: text.as_str()?.into(), matches: Mutex::default() })
    }

    /// A user may have copied either form of a name from an output.
    fn matches(&self, name: &str) -> bool {
        star_matches(&self.text, name) || star_matches(&self.text, &short_name(name))
    }
}

fn stack_has(context: &Context, session: &Session) -> Result<Option<bool>> {
    let Some((stacks, stack)) = stack(context, session)? else { return Ok(None) };
    if context.get_raw(1) == ValueRef::Null {
        return Ok(None);
    }
    let pattern = context.get_or_create_aux(1, Pattern::new);
    let pattern = pattern.map_err(|_| failure("the second argument of stack_has() must be a function's name"))?;
    let mut known = pattern.matches.lock().unwrap_or_else(PoisonError::into_inner);
    let mut frames = stacks.frames_of(stack);
    Ok(Some(frames.any(|frame| *known.entry(frame).or_insert_with(|| pattern.matches(stacks.label(frame))))))
}

pub(super) fn register(connection: &Connection, session: &Session) -> Result<()> {
    for arguments in [1, 2] {
        let session = session.clone();
        connection
            .create_scalar_function("stack_text", arguments, PURE, move |context| stack_text(context, &session))?;
    }
    let session = session.clone();
    connection.create_scalar_function("stack_has", 2, PURE, move |context| stack_has(context, &session))
}
