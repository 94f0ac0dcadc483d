//! The field numbers of pprof's profile.proto.

crate::messages! {
    pub profile {
        SAMPLE_TYPE = 1, SAMPLE = 2, MAPPING = 3, LOCATION = 4, FUNCTION = 5, STRING_TABLE = 6, DROP_FRAMES = 7,
        KEEP_FRAMES = 8, TIME_NANOS = 9, DURATION_NANOS = 10, PERIOD_TYPE = 11, PERIOD = 12, COMMENT = 13,
        DEFAULT_SAMPLE_TYPE = 14, DOC_URL = 15,
    }
    pub value_type { TYPE = 1, UNIT = 2 }
    pub sample { LOCATION_ID = 1, VALUE = 2, LABEL = 3 }
    pub label { KEY = 1, STR = 2, NUM = 3, NUM_UNIT = 4 }
    pub mapping {
        ID = 1, MEMORY_START = 2, MEMORY_LIMIT = 3, FILE_OFFSET = 4, FILENAME = 5, BUILD_ID = 6, HAS_FUNCTIONS = 7,
        HAS_FILENAMES = 8, HAS_LINE_NUMBERS = 9, HAS_INLINE_FRAMES = 10,
    }
    pub location { ID = 1, MAPPING_ID = 2, ADDRESS = 3, LINE = 4 }
    pub line { FUNCTION_ID = 1, LINE = 2 }
    pub function { ID = 1, NAME = 2, SYSTEM_NAME = 3, FILENAME = 4 }
}
