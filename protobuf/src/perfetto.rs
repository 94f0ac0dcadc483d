//! The field numbers of Perfetto's trace.proto.
