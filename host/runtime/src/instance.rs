//! One running copy of a plugin.

pub use crate::api::Check;
use crate::{
    Arguments, Interrupts, Plugin, Role, Ui,
    api::{self, State, WitFailure},
    limits::TICK,
};
use std::sync::{Arc, mpsc};
use wasmtime::{
    Store, Trap, UpdateDeadline,
    component::{ComponentNamedList, Lift, Linker, Lower},
};

/// One of a plugin's exported functions that takes and gives nothing.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[expect(missing_docs, reason = "each is the function of that name in the WIT")]
pub enum Step {
    Prepare,
    Start,
    Stop,
    Fetch,
    Decode,
    Export,
    Command,
}

impl Step {
    fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::Prepare => ("collector", "prepare"),
            Self::Start => ("collector", "start"),
            Self::Stop => ("collector", "stop"),
            Self::Fetch => ("collector", "fetch"),
            Self::Decode => ("decoder", "decode"),
            Self::Export => ("exporter", "export"),
            Self::Command => ("command", "run"),
        }
    }
}

/// Why a step did not succeed. The text names the plugin.
#[derive(Debug, Clone)]
pub struct Failure {
    /// Whether the user asked for something impossible.
    pub is_usage: bool,
    /// Whether the plugin was stopped, so that it cannot be called again.
    pub is_trap: bool,
    /// What to tell the user.
    pub message: String,
}

impl std::fmt::Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Failure {}

/// A running plugin.
pub struct Instance {
    store: Store<State>,
    plugin: Plugin,
    instance: Option<wasmtime::component::Instance>,
}

impl Instance {
    /// Sets an instance up. None of the plugin's code runs before the first step.
    pub fn new(plugin: &Plugin, arguments: Arguments, role: Role, ui: Arc<dyn Ui>, interrupts: Interrupts) -> Self {
        let state = State::new(plugin.clone(), arguments, role, ui, interrupts);
        let mut store = Store::new(plugin.component.engine(), state);
        store.limiter(|state| &mut state.limits);
        store.epoch_deadline_callback(|mut store| {
            store.data().check_interrupt()?;
            store.data_mut().limits.tick().map(|()| UpdateDeadline::Continue(1))
        });
        Self { store, plugin: plugin.clone(), instance: None }
    }

    /// Calls one of the plugin's functions.
    pub fn call(&mut self, step: Step) -> Result<(), Failure> {
        self.store.data_mut().start_step(matches!(step, Step::Stop | Step::Fetch));
        self.invoke(step.names(), ())
    }

    /// Runs a collector's checks.
    pub fn examine(&mut self) -> Result<Vec<Check>, Failure> {
        self.store.data_mut().start_step(false);
        self.invoke(("doctor", "examine"), ())
    }

    /// Calls a function, named with its interface, while a clock counts the time that the plugin takes.
    fn invoke<P, R>(&mut self, names: (&str, &str), parameters: P) -> Result<R, Failure>
    where
        P: ComponentNamedList + Lower,
        R: Lift + 'static,
    {
        let name = self.plugin.manifest.name.clone();
        let _span = tracing::debug_span!("plugin", name, step = names.1).entered();
        self.store.set_epoch_deadline(1);
        let (engine, (running, ended)) = (self.store.engine().clone(), mpsc::channel::<()>());
        std::thread::spawn(move || {
            while ended.recv_timeout(TICK) == Err(mpsc::RecvTimeoutError::Timeout) {
                engine.increment_epoch();
            }
        });
        let result = self.call_export(names, parameters);
        drop(running);
        let (is_usage, is_trap, message) = match result {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(WitFailure::Usage(message))) => (true, false, format!("{name}: {}", api::shortened(&message))),
            Ok(Err(WitFailure::Failed(message))) => (false, false, format!("{name}: {}", api::shortened(&message))),
            Err(error) => {
                let reason = match (self.store.data_mut().last_words(), error.downcast_ref::<Trap>()) {
                    (Some(words), Some(_)) => format!("it panicked: {words}"),
                    (_, Some(trap)) => trap.to_string(),
                    _ => format!("{error:#}"),
                };
                (false, true, format!("the plugin `{name}` was stopped in `{}`: {reason}", names.1))
            }
        };
        Err(Failure { is_usage, is_trap, message })
    }

    fn call_export<P, R>(&mut self, names: (&str, &str), parameters: P) -> wasmtime::Result<Result<R, WitFailure>>
    where
        P: ComponentNamedList + Lower,
        R: Lift + 'static,
    {
        let instance = match self.instance {
            Some(instance) => instance,
            None => {
                let mut linker = Linker::new(self.store.engine());
                api::link(&mut linker, &self.plugin.component)?;
                *self.instance.insert(linker.instantiate(&mut self.store, &self.plugin.component)?)
            }
        };
        let (interface, function) = names;
        // Any 1.x that the plugin was built for matches.
        let exported = instance.get_export_index(
            &mut self.store,
            None,
            &format!("tracehost:plugin/{interface}@{}", tracehost_wit::API_VERSION),
        );
        let index = exported.and_then(|exported| instance.get_export_index(&mut self.store, Some(&exported), function));
        let index = index.ok_or_else(|| {
            wasmtime::format_err!("its manifest promises the `{interface}` interface, which it does not export")
        })?;
        let function = instance.get_typed_func::<P, (Result<R, WitFailure>,)>(&mut self.store, index)?;
        Ok(function.call(&mut self.store, parameters)?.0)
    }

    /// Adds a fact for `context.setting`.
    pub fn set(&mut self, name: &'static str, value: String) {
        self.store.data_mut().settings.push((name, value));
    }

    /// Runs the programs that the plugin wants run once every collector has started.
    pub fn run_on_start(&mut self) -> Result<(), Failure> {
        self.store.data_mut().start_step(false);
        self.store.data_mut().run_on_start().map_err(|error| Failure {
            is_usage: false,
            is_trap: false,
            message: format!("{}: {error:#}", self.plugin.manifest.name),
        })
    }

    /// Whether a process that the plugin marked as ending the recording has ended.
    pub fn has_ended(&self) -> bool {
        self.store.data().has_ended()
    }

    /// Ends the instance. Gives back what it was given, and the hints that it logged.
    pub fn finish(self) -> (Role, Vec<String>) {
        let state = self.store.into_data();
        (state.role, state.hints)
    }
}
