//! Which calls an exit ends.

/// How many of the innermost calls an exit's method is looked for in.
const MAX_SEARCHED: usize = 512;

pub enum Exit {
    /// It ends this many calls: its own, and any inside it whose exits are missing.
    Ends(usize),
    /// Its call began before the trace did.
    OfEarlierCall,
    /// It fits none of the calls that are open.
    Stray,
}

/// The methods that a thread was seen to enter and has not left, outermost first.
#[derive(Default)]
pub struct CallStack {
    methods: Vec<u64>,
}

impl CallStack {
    pub fn depth(&self) -> usize {
        self.methods.len()
    }

    pub fn enter(&mut self, method: u64) {
        self.methods.push(method);
    }

    /// With no method, it is the innermost call that ends.
    #[inline]
    pub fn exit(&mut self, method: Option<u64>) -> Exit {
        if self.methods.is_empty() {
            return Exit::OfEarlierCall;
        }
        let mut innermost = self.methods.iter().rev().take(MAX_SEARCHED);
        let Some(inner_calls) = innermost.position(|open| method.is_none_or(|method| method == *open)) else {
            return Exit::Stray;
        };
        self.methods.truncate(self.methods.len() - inner_calls - 1);
        Exit::Ends(inner_calls + 1)
    }
}
