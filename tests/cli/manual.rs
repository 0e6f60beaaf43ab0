//! What the binary says of itself: its completions and man pages.

use std::fs;
use std::process::Command;

use crate::harness::{highwater, succeed};

#[test]
fn bash_completes_commands_and_flags_but_no_hidden_command() {
    let script = succeed(&mut highwater("completions bash"));
    let complete = |words: &str| {
        let ask = r#"COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
            _highwater highwater "${COMP_WORDS[COMP_CWORD]}" "${COMP_WORDS[COMP_CWORD - 1]}"; echo "${COMPREPLY[*]}""#;
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, format!("{script}\n{ask}")).unwrap();
        succeed(Command::new("bash").arg(file.path()).args(words.split(' ')))
    };
    assert_eq!(complete("highwater ru"), "run\n");
    assert_eq!(complete("highwater run --guar"), "--guarantee\n");
}

#[test]
fn each_command_has_a_man_page() {
    let folder = tempfile::tempdir().unwrap();
    succeed(highwater("man --out").arg(folder.path()));
    let page = |name: &str| fs::read_to_string(folder.path().join(name));
    assert_eq!(page("highwater.1").unwrap(), succeed(&mut highwater("man")));
    assert_eq!(page("highwater-run.1").unwrap(), succeed(&mut highwater("man run")));
    assert!(page("highwater-run.1").unwrap().contains("guarantee"));
    assert!(page("highwater-run-child.1").is_err());
    assert_eq!(highwater("man walk").output().unwrap().status.code(), Some(2));
}
