//! Checks the text that kitbag prints, and reads commands from the manual.

/// Asserts that `text` contains each of `parts`.
#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in: {text}");
    }
}

/// Returns the `sh` blocks under a second-level heading of a page of the manual.
#[track_caller]
pub fn commands_under<'a>(page: &'a str, heading: &str) -> Vec<&'a str> {
    let mut sections = page.split("\n## ");
    let section = sections.find(|text| text.lines().next() == Some(heading));
    let blocks = section.expect(heading).split("```sh\n").skip(1);
    (blocks.map(|block| block.split_once("```").unwrap().0)).collect()
}
