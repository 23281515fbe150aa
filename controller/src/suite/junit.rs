//! Results in the XML that CI systems read.

use super::CaseResult;

/// Each suite is a file's name and its results.
pub(crate) fn report(suites: &[(String, Vec<CaseResult>)]) -> String {
    let mut xml = String::from("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n");
    for (file, results) in suites {
        let (file, failures) = (escaped(file), results.iter().filter(|it| it.failure.is_some()).count());
        xml +=
            &format!("  <testsuite name=\"{file}\" tests=\"{}\" failures=\"{failures}\">\n", results.len());
        for CaseResult { name, failure } in results {
            let failure = failure.as_deref().map(|text| {
                let message = escaped(text.lines().next().unwrap_or_default());
                format!("<failure message=\"{message}\">{}</failure>", escaped(text))
            });
            let (name, failure) = (escaped(name), failure.unwrap_or_default());
            xml += &format!("    <testcase classname=\"{file}\" name=\"{name}\">{failure}</testcase>\n");
        }
        xml += "  </testsuite>\n";
    }
    xml + "</testsuites>\n"
}

/// XML has no way to write most control characters.
fn escaped(text: &str) -> String {
    let text = text.replace(|c: char| c.is_control() && c != '\n', "?");
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
