//! Connects the SDK's traits to the component's exports.

use crate::{
    Check, Collector, Command, Decoder, Doctor, Error, Exporter, Recognizer, Result, Transform,
    bindings::{self, wit::context::Failure},
    context::{self, options},
    host,
    transform::Frame,
};
use std::{any::Any, cell::RefCell, marker::PhantomData};

/// What `plugin!` registers.
pub struct Entry<T>(PhantomData<T>);

pub fn collector<T: Collector>() {}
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
        Error::Failed(message) => Failure::Failed(message),
    })
}

fn with_collector<T: Collector>(method: fn(&mut T) -> Result) -> Outcome {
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
