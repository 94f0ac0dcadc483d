//! How JavaScript's files and nameless functions are shown.

use percent_encoding::percent_decode_str;

/// The path of a `file:` URL. Any other stays as it is.
pub fn script_path(url: &str) -> String {
    let Some(path) = url.strip_prefix("file://") else { return url.into() };
    let path = path.split(['?', '#']).next().unwrap_or(path);
    let has_drive = matches!(path.as_bytes(), [b'/', _, b':', b'/', ..]);
    percent_decode_str(if has_drive { &path[1..] } else { path }).decode_utf8_lossy().into()
}

/// What a function with no name is called. Its place tells it from the others. `line` is 0 if unknown.
pub fn anonymous_function(path: &str, line: u32) -> String {
    let without_query = path.split('?').next().unwrap_or(path);
    // Most packages have an `index.js`.
    let file = match without_query.rsplit_once("/node_modules/") {
        Some((_, in_package)) => in_package,
        None => without_query.rsplit(['/', '\\']).next().unwrap_or_default(),
    };
    match file {
        "" => "(anonymous)".into(),
        file if line == 0 => format!("(anonymous) {file}"),
        file => format!("(anonymous) {file}:{line}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_url_is_a_path_and_a_nameless_function_has_its_place() {
        for (url, path, function) in [
            ("file:///my%20app/%C3%A9.mjs?v=2", "/my app/\u{e9}.mjs", "(anonymous) \u{e9}.mjs:7"),
            ("file:///C:/app/a.js", "C:/app/a.js", "(anonymous) a.js:7"),
            ("/app/50%25.js", "/app/50%25.js", "(anonymous) 50%25.js:7"),
            ("https://example.com/a.js?x=/y", "https://example.com/a.js?x=/y", "(anonymous) a.js:7"),
            ("/node_modules/a/index.js", "/node_modules/a/index.js", "(anonymous) a/index.js:7"),
            ("", "", "(anonymous)"),
        ] {
            assert_eq!(script_path(url), path);
            assert_eq!(anonymous_function(path, 7), function);
        }
    }
}
