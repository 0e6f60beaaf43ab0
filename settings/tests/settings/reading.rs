//! Reads fixtures or inline files, and puts the outcome in words that a test can compare.

use std::path::{Path, PathBuf};

use highwater_settings::{Options, Reading, read};

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

pub fn of_fixtures(names: &str, options: &Options) -> Reading {
    let reading = read(&Vec::from_iter(names.split(' ').map(fixture)), options).unwrap();
    assert!(!format!("{reading:?}").contains("hunter2"), "{reading:?}");
    reading
}

/// A `.env` file, and one whose name is in brackets, is written and not given.
pub fn of_files(files: &[(&str, &[u8])], options: &Options) -> Result<Reading, String> {
    let folder = tempfile::tempdir().unwrap();
    let write = |(name, bytes): &(&str, &[u8])| {
        let path = folder.path().join(name.trim_matches(['(', ')']));
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, bytes).unwrap();
        (!name.ends_with(".env") && !name.starts_with('(')).then_some(path)
    };
    let outcome =
        read(&Vec::from_iter(files.iter().filter_map(write)), options).map_err(|error| format!("{error:#}"));
    assert!(!format!("{outcome:?}").contains("hunter2"), "{outcome:?}");
    outcome
}

pub fn of_texts(files: &[(&str, &str)]) -> Result<Reading, String> {
    of_files(&Vec::from_iter(files.iter().map(|(name, text)| (*name, text.as_bytes()))), &Options::default())
}

/// Its value in each configuration, with spaces between them.
#[track_caller]
pub fn values_of(key: &str, files: &[(&str, &str)]) -> String {
    let reading = of_texts(files).unwrap_or_else(|error| panic!("{files:?}: {error}"));
    Vec::from_iter(reading.configurations.iter().map(|one| &*one.settings[key].value)).join(" ")
}

pub fn of_text(name: &str, text: &str) -> Result<Reading, String> {
    of_files(&[(name, text.as_bytes())], &Options::default())
}

pub fn for_topic(name: &str) -> Options {
    Options { topic: Some(name.to_owned()), ..Options::default() }
}

/// Each is `key=value`, then `@LINE` for where it is set or nothing for a default.
#[track_caller]
pub fn assert_settings(reading: &Reading, expected: &str) {
    let found = expected.split(' ').map(|pair| {
        let key = pair.split('=').next().unwrap();
        let setting = &reading.configurations[0].settings[key];
        let line = setting.source.split_once(':').map(|(_, line)| format!("@{line}"));
        format!("{key}={}{}", setting.value, line.unwrap_or_default())
    });
    assert_eq!(Vec::from_iter(found).join(" "), expected);
}

/// Exactly these, in any order, beside those that name what is left out.
#[track_caller]
pub fn assert_warnings(reading: &Reading, expected: &[&str]) {
    let is_routine = |warning: &&String| {
        warning.starts_with("no file describes") || warning.starts_with("not used in the test")
    };
    let warnings: Vec<_> = reading.warnings.iter().filter(|warning| !is_routine(warning)).collect();
    let has_each = expected.iter().all(|part| warnings.iter().any(|warning| warning.contains(part)));
    assert!(has_each && warnings.len() == expected.len(), "{warnings:#?}");
}

pub fn version(reading: &Reading) -> Option<String> {
    reading.version.as_ref().map(|(version, _)| version.to_string())
}
