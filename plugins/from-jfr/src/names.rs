//! From the JVM's names of classes to those of Java.

const LAMBDA: &str = "$$Lambda";

/// A class that the JVM generated has a serial number and an address in its name. Those differ from run to run, and
/// would keep two recordings from being compared. None for any other class.
fn without_address(class: &str) -> Option<&str> {
    if let Some(start) = class.find(LAMBDA) {
        return Some(&class[..start + LAMBDA.len()]);
    }
    let starts_address = |pair: &[u8]| b"+/.".contains(&pair[0]) && pair[1].is_ascii_digit();
    class.as_bytes().windows(2).position(starts_address).map(|end| &class[..end])
}

/// `java.util.Map$Entry` for `java/util/Map$Entry`, and `int[][]` for `[[I`.
pub fn class_name(class: &str) -> String {
    let element = class.trim_start_matches('[');
    let dimensions = class.len() - element.len();
    let element = match element {
        _ if dimensions == 0 => element,
        "B" => "byte",
        "C" => "char",
        "D" => "double",
        "F" => "float",
        "I" => "int",
        "J" => "long",
        "S" => "short",
        "Z" => "boolean",
        _ => element.strip_prefix('L').unwrap_or(element).trim_end_matches(';'),
    };
    without_address(element).unwrap_or(element).replace('/', ".") + &"[]".repeat(dimensions)
}

/// A recording names no source files, so this is where Java has the outermost class. Empty for a generated one.
pub fn source_path(class: &str) -> String {
    let path = class.replace('.', "/");
    let name_start = path.rfind('/').map_or(0, |slash| slash + 1);
    let outermost_end = path[name_start..].find('$').map_or(path.len(), |dollar| name_start + dollar);
    if outermost_end == name_start || without_address(class).is_some() {
        return String::new();
    }
    format!("{}.java", &path[..outermost_end])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_class_gets_its_java_name_and_the_file_of_its_outermost_class() {
        for (class, name, file) in [
            ("java/util/Map$Entry", "java.util.Map$Entry", "java/util/Map.java"),
            ("Main", "Main", "Main.java"),
            ("a/B$$Lambda$14+0x0000000800c01200/917142466", "a.B$$Lambda", ""),
            ("a/B$$Lambda.0x00007f1c", "a.B$$Lambda", ""),
            ("java/lang/invoke/LambdaForm$MH/0x0008", "java.lang.invoke.LambdaForm$MH", ""),
            ("jdk/proxy1/$Proxy0", "jdk.proxy1.$Proxy0", ""),
        ] {
            assert_eq!(class_name(class), name);
            assert_eq!(source_path(class), file);
        }
    }

    #[test]
    fn an_array_is_named_as_in_source_code() {
        assert_eq!(["[[I", "[Ljava/lang/Long;", "I"].map(class_name), ["int[][]", "java.lang.Long[]", "I"]);
    }
}
