use highwater_history::{Entry, Event, Header, ReadError, Reader, Writer};

const HEADER: &str = r#"{"format":1,"guarantee":"committed","seed":7,"workload":"log","target":{"name":"bundled","brokers":[1],"controllers":[101],"replication":"isr","strict_min_isr":true,"elr":true,"automatic_unclean_election":true,"simulated":false,"sandboxed":true},"topic":{"name":"t","partitions":1,"replication_factor":1,"min_insync_replicas":1,"unclean_election":false,"retention":false},"faults":["kill"],"faults_required":false}"#;
const EVENTS: &str = r#"{"t":1,"type":"send","client":0,"partition":0,"value":5}
{"t":2,"type":"sent","value":5,"outcome":"ok","offset":0,"broker":1}
{"t":3,"type":"recovered"}
"#;

fn clean() -> String {
    format!("{HEADER}\n{EVENTS}")
}

fn read(bytes: impl AsRef<[u8]>) -> Result<(Header, Vec<Entry>), ReadError> {
    let (header, entries) = Reader::new(bytes.as_ref())?;
    Ok((header, entries.collect::<Result<_, _>>()?))
}

#[test]
fn what_is_read_is_written_back_the_same() {
    let (header, entries) = read(clean()).unwrap();
    assert_eq!(entries[0], Entry { t: 1, event: Event::Send { client: 0, partition: 0, value: 5 } });
    let mut written = Vec::new();
    let mut writer = Writer::new(&mut written, &header).unwrap();
    entries.iter().for_each(|entry| writer.write(entry).unwrap());
    assert_eq!(String::from_utf8(written).unwrap(), clean());
}

#[test]
fn editors_marks_and_unknown_keys_change_nothing() {
    let edited =
        format!("\u{feff}{}\r\n", clean().replace('\n', "\r\n\r\n").replace("{\"t\"", "{\"note\":1,\"t\""));
    assert_eq!(read(edited).unwrap(), read(clean()).unwrap());
}

#[test]
fn a_file_cut_at_any_byte_gives_the_whole_lines_before_the_cut() {
    let (whole, (_, all)) = (clean(), read(clean()).unwrap());
    for length in HEADER.len()..whole.len() {
        let whole_lines = whole[HEADER.len()..length].matches('}').count();
        assert_eq!(read(&whole[..length]).unwrap().1, all[..whole_lines], "cut at {length}");
    }
}

#[test]
fn errors_name_the_cause() {
    for (text, cause) in [
        (String::new(), "empty"),
        (EVENTS.to_owned(), "line 1: expected a Highwater history's header"),
        (clean().replace("\"format\":1", "\"format\":2"), "upgrade Highwater"),
        (
            clean().replace("\"value\":5,\"outcome\"", "\"outcome\""),
            "line 3: expected an event: missing field `value`",
        ),
        (clean().replace("\"t\":2", "\"t\":1"), "line 3: \"t\" must rise"),
        (format!("{HEADER}\n{}", " ".repeat(17 << 20)), "line 2: longer than the limit"),
    ] {
        let error = read(text).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    assert!(matches!(read([0xFF, 0xFE, b'{', 0]), Err(ReadError::Utf16)));
}
