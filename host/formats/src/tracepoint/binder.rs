//! Binder transactions as slices and flows, with the names that Perfetto's trace processor gives them.
//!
//! A call is a slice of its thread until the reply is received. The thread that receives it has a slice until it
//! sends that reply. A one-way call is an instant on each side. A flow leads from the sender to the receiver.

use foldhash::HashMap;
use tracehost_model::{Arguments, Builder, FlowRole, FlowStep, Lane, Phase, SliceEvent, TaskId, Time, TrackId, Value};

const CALL: &[u8] = b"binder transaction";
const REPLY: &[u8] = b"binder reply";
const ONE_WAY_CALL: &[u8] = b"binder transaction async";
const ONE_WAY_RECEIPT: &[u8] = b"binder async rcv";

/// The driver's numbers, under its own names.
const TF_ONE_WAY: u32 = 1;
const BC_REPLY: u32 = 0x4040_6301;
const BC_REPLY_SG: u32 = 0x4048_6312;
const BR_DEAD_REPLY: u32 = 0x7205;
const BR_TRANSACTION_COMPLETE: u32 = 0x7206;
const BR_FAILED_REPLY: u32 = 0x7211;
const BR_FROZEN_REPLY: u32 = 0x7212;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Transaction {
    pub id: i32,
    pub to_pid: i32,
    /// 0 if any thread of the process may take it.
    pub to_tid: i32,
    pub is_reply: bool,
    pub flags: u32,
    pub code: u32,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Event {
    /// `binder_transaction`.
    Sent(Transaction),
    /// `binder_transaction_received`.
    Received { id: i32 },
    /// `binder_command`: a thread gives the driver an order.
    Command(u32),
    /// `binder_return`: the driver tells a thread something. Only this shows that a transaction has failed.
    Return(u32),
}

/// How far a thread has come with a reply that the driver has not acknowledged.
enum Replying {
    Ordered,
    Sent,
}

#[derive(Default)]
pub(super) struct Binder {
    /// Those that were sent and not yet received, by id.
    outstanding: HashMap<i32, Transaction>,
    replying: HashMap<TaskId, Replying>,
    has_calls: bool,
}

impl Transaction {
    fn is_one_way(self) -> bool {
        self.flags & TF_ONE_WAY != 0
    }

    fn flow(self, role: FlowRole) -> [FlowStep; 1] {
        [FlowStep::keyed(("binder", self.id), role)]
    }

    fn arguments(self) -> Arguments {
        let mut arguments = Arguments::default();
        arguments.push("transaction id", Value::Signed(self.id.into()));
        arguments.push("destination process", Value::Signed(self.to_pid.into()));
        if self.to_tid != 0 {
            arguments.push("destination thread", Value::Signed(self.to_tid.into()));
        }
        arguments.push("code", Value::Unsigned(self.code.into()));
        arguments.push("flags", Value::Unsigned(self.flags.into()));
        arguments
    }
}

/// The end of the innermost slice of a thread that has this name.
fn end_of(name: &'static [u8], track: TrackId, time: Time) -> SliceEvent<'static> {
    const NO_ARGUMENTS: &Arguments = &Arguments::NONE;
    SliceEvent { time, phase: Phase::End, lane: Lane::of_track(track), name, arguments: NO_ARGUMENTS, flows: &[] }
}

impl Binder {
    pub fn add(&mut self, event: Event, task: TaskId, time: Time, builder: &mut Builder) {
        let track = builder.thread_track(task);
        match event {
            Event::Sent(transaction) => self.send(transaction, task, track, time, builder),
            Event::Received { id } => self.receive(id, track, time, builder),
            Event::Command(BC_REPLY | BC_REPLY_SG) => {
                self.replying.insert(task, Replying::Ordered);
            }
            Event::Return(code @ (BR_TRANSACTION_COMPLETE | BR_DEAD_REPLY | BR_FAILED_REPLY | BR_FROZEN_REPLY)) => {
                match self.replying.remove(&task) {
                    // The caller has died, so the driver sent nothing.
                    Some(Replying::Ordered) => builder.add_slice_event(end_of(REPLY, track, time)),
                    None if code != BR_TRANSACTION_COMPLETE => self.end_failed_call(track, time, builder),
                    Some(Replying::Sent) | None => {}
                }
            }
            Event::Command(_) | Event::Return(_) => {}
        }
    }

    fn send(&mut self, transaction: Transaction, task: TaskId, track: TrackId, time: Time, builder: &mut Builder) {
        let arguments = &transaction.arguments();
        let event = SliceEvent { arguments, ..end_of(REPLY, track, time) };
        self.outstanding.insert(transaction.id, transaction);
        if transaction.is_reply {
            self.replying.insert(task, Replying::Sent);
            return builder.add_slice_event(event);
        }
        self.replying.remove(&task);
        let event = SliceEvent { flows: &transaction.flow(FlowRole::Start), ..event };
        if transaction.is_one_way() {
            builder.add_slice_event(SliceEvent { phase: Phase::Complete(track, 0), name: ONE_WAY_CALL, ..event });
        } else {
            self.has_calls = true;
            builder.add_slice_event(SliceEvent { phase: Phase::Begin(track), name: CALL, ..event });
        }
    }

    /// What was sent before the trace began gives no slice, since nothing says what it is.
    fn receive(&mut self, id: i32, track: TrackId, time: Time, builder: &mut Builder) {
        let Some(transaction) = self.outstanding.remove(&id) else { return };
        let event = end_of(CALL, track, time);
        if transaction.is_reply {
            return builder.add_slice_event(event);
        }
        let event = SliceEvent { flows: &transaction.flow(FlowRole::Terminate), ..event };
        if transaction.is_one_way() {
            let arguments = &transaction.arguments();
            let phase = Phase::Complete(track, 0);
            builder.add_slice_event(SliceEvent { phase, name: ONE_WAY_RECEIPT, arguments, ..event });
        } else {
            builder.add_slice_event(SliceEvent { phase: Phase::Begin(track), name: REPLY, ..event });
        }
    }

    /// A thread has gone on, so if it is still in a call, that got no reply.
    #[inline]
    pub fn end_failed_call(&self, track: TrackId, time: Time, builder: &mut Builder) {
        while self.has_calls && builder.is_innermost_slice(Lane::of_track(track), CALL) {
            builder.end_slice(Lane::of_track(track), time);
        }
    }
}
