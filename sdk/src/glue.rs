//! Connects the SDK's traits to the component's exports.

use crate::{
    Check, Collector, Command, Decoder, Doctor, EachRun, Error, Exporter, Judge, Recognizer, Result, Series, Transform,
    bindings::{self, wit::context::Failure},
    context::{self, options},
    host,
    runs::{CommandRun, Measure},
    transform::Frame,
};
use std::{any::Any, cell::RefCell, marker::PhantomData};

/// What `plugin!` registers.
pub struct Entry<T>(PhantomData<T>);

pub fn collector<T: Collector>() {}
pub fn each_run<T: EachRun>() {}
pub fn judge<T: Judge>() {}
pub fn series<T: Series>() {}
pub fn decoder<T: Decoder>() {}
pub fn exporter<T: Exporter>() {}
pub fn command<T: Command>() {}
pub fn doctor<T: Doctor>() {}
pub fn recognizer<T: Recognizer>() {}
pub fn transform<T: Transform>() {}

thread_local! {
    /// The collector, between its steps.
    static COLLECTOR: RefCell<Option<Box<dyn Any>>> = const { RefCell::new(None) };
    /// The transform, between its batches.
    static TRANSFORM: RefCell<Option<Box<dyn Any>>> = const { RefCell::new(None) };
    /// The series between its steps, and the input that it has asked for.
    static SERIES: RefCell<Option<(Box<dyn Any>, usize)>> = const { RefCell::new(None) };
}

type Outcome<T = ()> = std::result::Result<T, Failure>;

fn step<T>(body: impl FnOnce() -> Result<T>) -> Outcome<T> {
    // A panic in WebAssembly is only a trap, so its message has to be handed over first.
    std::panic::set_hook(Box::new(|panic| {
        let place = panic.location().map_or(String::new(), |at| format!(" ({}:{})", at.file(), at.line()));
        host::context::log("panic", &format!("{}{place}", panic.payload_as_str().unwrap_or("no message")));
    }));
    body().map_err(|error| match error {
        Error::Usage(message) => Failure::Usage(message),
        Error::Inconclusive(message) => {
            host::context::mark_inconclusive();
            Failure::Failed(message)
        }
        Error::Failed(message) => Failure::Failed(message),
    })
}

fn with_collector<T: Collector>(method: impl FnOnce(&mut T) -> Result) -> Outcome {
    step(|| {
        COLLECTOR.with_borrow_mut(|slot| {
            method(slot.as_mut().and_then(|any| any.downcast_mut()).ok_or("it was not prepared")?)
        })
    })
}

impl<T: Collector> bindings::collector::exports::tracehost::plugin::collector::Guest for Entry<T> {
    fn prepare() -> Outcome {
        step(|| T::prepare(options()?).map(|collector| COLLECTOR.set(Some(Box::new(collector)))))
    }

    fn start() -> Outcome {
        with_collector(T::start)
    }

    fn stop() -> Outcome {
        with_collector(T::stop)
    }

    fn fetch() -> Outcome {
        with_collector(T::fetch)
    }
}

impl<T: Decoder> bindings::decoder::exports::tracehost::plugin::decoder::Guest for Entry<T> {
    fn decode() -> Outcome {
        step(T::decode)
    }
}

impl<T: Exporter> bindings::exporter::exports::tracehost::plugin::exporter::Guest for Entry<T> {
    fn export() -> Outcome {
        step(|| T::export(options()?))
    }
}

impl<T: Command> bindings::command::exports::tracehost::plugin::command::Guest for Entry<T> {
    fn run() -> Outcome {
        step(|| T::run(&context::setting("subcommand").unwrap_or_default(), options()?))
    }
}

impl<T: Doctor> bindings::doctor::exports::tracehost::plugin::doctor::Guest for Entry<T> {
    fn examine() -> Outcome<Vec<Check>> {
        step(T::examine)
    }
}

impl<T: Recognizer> bindings::recognizer::exports::tracehost::plugin::recognizer::Guest for Entry<T> {
    fn recognize(head: Vec<u8>) -> Outcome<bool> {
        step(|| Ok(T::recognize(&head)))
    }
}

impl<T: Transform> bindings::transform::exports::tracehost::plugin::transform::Guest for Entry<T> {
    fn rewrite(frames: Vec<Frame>) -> Outcome<Vec<Vec<Frame>>> {
        step(|| {
            let mut transform: Box<T> = match TRANSFORM.take().and_then(|any| any.downcast().ok()) {
                Some(transform) => transform,
                None => Box::new(T::new(options()?)?),
            };
            let answers = frames.iter().map(|frame| transform.rewrite(frame)).collect();
            TRANSFORM.set(Some(transform));
            answers
        })
    }
}

impl<T: EachRun> bindings::each_run::exports::tracehost::plugin::each_run::Guest for Entry<T> {
    fn before(pid: Option<u32>) -> Outcome {
        with_collector(|collector: &mut T| collector.before(pid))
    }

    fn after(usage: Vec<Measure>) -> Outcome {
        with_collector(|collector: &mut T| collector.after(usage))
    }
}

impl<T: Judge> bindings::judge::exports::tracehost::plugin::judge::Guest for Entry<T> {
    fn is_settled(runs: Vec<CommandRun>) -> Outcome<bool> {
        step(|| T::is_settled(options()?, runs))
    }
}

impl<T: Series> bindings::series::exports::tracehost::plugin::series::Guest for Entry<T> {
    fn step() -> Outcome<Option<u32>> {
        step(|| {
            let (mut series, input): (Box<T>, usize) = match SERIES.take() {
                Some((series, input)) => (series.downcast().map_err(|_| "it has two series")?, input),
                None => {
                    let inputs = context::setting("input-count").and_then(|count| count.parse().ok());
                    (Box::new(T::new(options()?, inputs.unwrap_or(1))?), 0)
                }
            };
            let next = series.step(input)?;
            SERIES.set(next.map(|next| (series as Box<dyn Any>, next)));
            Ok(next.map(|next| next as u32))
        })
    }
}
