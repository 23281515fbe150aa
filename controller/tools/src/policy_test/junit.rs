//! Results in the XML that CI systems read.

use std::io;

use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesText, Event};

use super::{CaseResult, SuiteResult};

type Xml = Writer<Vec<u8>>;

pub fn report(suites: &[SuiteResult]) -> io::Result<Vec<u8>> {
    let mut xml = Writer::new(Vec::new());
    xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
    end_line(&mut xml)?;
    xml.create_element("testsuites").write_inner_content(|xml| {
        end_line(xml)?;
        suites.iter().try_for_each(|suite| write_suite(xml, suite))
    })?;
    end_line(&mut xml)?;
    Ok(xml.into_inner())
}

fn write_suite(xml: &mut Xml, suite: &SuiteResult) -> io::Result<()> {
    let failures = suite.cases.iter().filter(|case| case.failure.is_some()).count();
    xml.create_element("testsuite")
        .with_attribute(("name", printable(&suite.file).as_str()))
        .with_attribute(("tests", suite.cases.len().to_string().as_str()))
        .with_attribute(("failures", failures.to_string().as_str()))
        .write_inner_content(|xml| {
            end_line(xml)?;
            suite.cases.iter().try_for_each(|case| write_case(xml, &suite.file, case))
        })?;
    end_line(xml)
}

fn write_case(xml: &mut Xml, file: &str, case: &CaseResult) -> io::Result<()> {
    xml.create_element("testcase")
        .with_attribute(("classname", printable(file).as_str()))
        .with_attribute(("name", printable(&case.name).as_str()))
        .write_inner_content(|xml| {
            if let Some(text) = case.failure.as_deref().map(printable) {
                xml.create_element("failure")
                    .with_attribute(("message", text.lines().next().unwrap_or_default()))
                    .write_text_content(BytesText::new(&text))?;
            }
            Ok(())
        })?;
    end_line(xml)
}

fn end_line(xml: &mut Xml) -> io::Result<()> {
    xml.write_event(Event::Text(BytesText::new("\n")))
}

/// XML has no way to write most control characters.
fn printable(text: &str) -> String {
    text.replace(|character: char| character.is_control() && character != '\n', "?")
}
