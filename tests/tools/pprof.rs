//! Go's and gperftools' profiles, against pprof.
