//! Flight recordings, against the JDK.
