//! Event names, as the user gives them and as each recorder takes them.

/// The letters that perf takes after an event's name.
const MODIFIERS: &str = "ukhpPGHSDIWeb";

/// The events of a list. Commas within a group or within an event's terms do not separate.
pub fn split(list: &str) -> Vec<String> {
    let mut in_group = false;
    let mut in_terms = false;
    let is_separator = |c: char| {
        match c {
            '{' | '}' => in_group = c == '{',
            '/' => in_terms = !in_terms,
            _ => {}
        }
        c == ',' && !in_group && !in_terms
    };
    list.split(is_separator).filter(|event| !event.is_empty()).map(String::from).collect()
}

/// An event's name, and its modifiers.
pub fn name_and_modifiers(event: &str) -> (&str, &str) {
    match event.rsplit_once(':') {
        Some((name, letters)) if letters.chars().all(|letter| MODIFIERS.contains(letter)) => (name, letters),
        _ => (event, ""),
    }
}

/// Whether each occurrence is worth a sample: a tracepoint, a context switch or a migration.
pub fn is_discrete(event: &str) -> bool {
    let (name, _) = name_and_modifiers(event);
    let has_own_rate = event.contains(['/', '{']);
    !has_own_rate && (name.contains(':') || ["context-switches", "cs", "cpu-migrations", "migrations"].contains(&name))
}

/// The event with a term such as `freq=99`, unless it has a rate of its own. Linux perf takes none on a tracepoint.
pub fn with_rate(event: &str, term: &str) -> String {
    if let Some((members, modifiers)) = event.strip_prefix('{').and_then(|rest| rest.rsplit_once('}')) {
        let members: Vec<String> = split(members).iter().map(|member| with_rate(member, term)).collect();
        return format!("{{{}}}{modifiers}", members.join(","));
    }
    match (event.rsplit_once('/'), name_and_modifiers(event)) {
        _ if event.contains("period=") || event.contains("freq=") => event.into(),
        (Some((head, modifiers)), _) if head.ends_with('/') => format!("{head}{term}/{modifiers}"),
        (Some((head, modifiers)), _) => format!("{head},{term}/{modifiers}"),
        (None, (name, _)) if name.contains(':') => event.into(),
        // Otherwise the term would become part of its name.
        (None, (name, modifiers)) => format!("{name}/{term},name={name}/{modifiers}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_are_split_only_between_events() {
        assert_eq!(split("a,{b,c}:S,cpu/event=1,umask=2/u,d:e"), ["a", "{b,c}:S", "cpu/event=1,umask=2/u", "d:e"]);
    }

    #[test]
    fn a_rate_goes_to_each_event_that_can_take_one() {
        for (event, expected) in [
            ("cycles:u", "cycles/freq=9,name=cycles/u"),
            ("cpu/event=1/k", "cpu/event=1,freq=9/k"),
            ("cpu/event=1,period=5/", "cpu/event=1,period=5/"),
            ("{a,b:c_d}:S", "{a/freq=9,name=a/,b:c_d}:S"),
        ] {
            assert_eq!(with_rate(event, "freq=9"), expected);
        }
    }

    #[test]
    fn tracepoints_are_told_from_modifiers() {
        let discrete = ["sched:sched_switch", "sched:*", "cs:k", "irq:softirq_entry:k"];
        assert_eq!(discrete.map(is_discrete), [true; 4]);
        assert_eq!(["cycles:pp", "cpu-clock:u", "{a,b:c}", "a:b_c/period=9/"].map(is_discrete), [false; 4]);
    }
}
