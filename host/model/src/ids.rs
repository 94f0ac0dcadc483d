//! Indexes into the model's tables, each with a type of its own.

/// An index into a [`Table`](crate::Table).
pub trait Id: Copy {
    /// The id of the row at `index`.
    fn at(index: usize) -> Self;
    /// The row's position.
    fn index(self) -> usize;
}

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident),*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, bytemuck::Pod, bytemuck::Zeroable)]
        #[repr(transparent)]
        pub struct $name(pub u32);

        impl $name {
            /// No row.
            pub const NONE: Self = Self(u32::MAX);
        }

        impl Id for $name {
            #[inline]
            fn at(index: usize) -> Self {
                Self(index as u32)
            }
            #[inline]
            fn index(self) -> usize {
                self.0 as usize
            }
        }
    )*};
}

ids! {
    /// One input.
    SourceId,
    /// A sampled event, such as cycles.
    EventId,
    /// A thread under one name.
    ThreadId,
    /// A thread from its birth to its death, under whatever names.
    TaskId,
    /// A process from its birth to its death. A pid that is used again belongs to another.
    ProcessId,
    /// The labels of a sample.
    LabelSetId,
    /// A slice. One that encloses another on its track with the same span has the lower id.
    SliceId,
    /// A binary or other region of code.
    ModuleId,
    /// An address in a module.
    LocationId,
    /// A symbolized frame.
    FrameId,
    /// A node of a stack tree.
    StackId,
    /// An interned string.
    StringId,
    /// A row of the timeline.
    TrackId,
    /// A kind of trace event.
    KindId
}

/// The CPU of a row that has none.
pub const NO_CPU: u32 = u32::MAX;

/// A position in a binary's file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct FileOffset(pub u64);

/// An address as the binary's own headers and symbols state it, before it is loaded anywhere.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct VirtualAddress(pub u64);
