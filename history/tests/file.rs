use std::io::{self, BufReader, Read};

use highwater_history::{Entry, Event, Guarantee, Header, ReadError, Reader, Writer};

const HEADER: &str = r#"{"format":1,"guarantee":"committed","seed":7,"workload":"log","target":{"name":"bundled","brokers":[1],"controllers":[101],"replication":"isr","strict_min_isr":true,"elr":true,"automatic_unclean_election":true,"simulated":false,"sandboxed":true},"topic":{"name":"t","partitions":1,"replication_factor":1,"min_insync_replicas":1,"unclean_election":false,"retention":false},"faults":["kill"],"faults_required":false}"#;
const EVENTS: &str = r#"{"t":1,"type":"send","client":0,"partition":0,"value":5}
{"t":2,"type":"sent","value":5,"outcome":"ok","offset":0,"broker":1}
{"t":3,"type":"recovered"}
"#;
const END: &str = "{\"t\":4,\"type\":\"end\",\"ending\":\"finished\"}\n";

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
    assert_eq!(entries[0], Entry { t: 1, event: Event::send(0, 0, 5) });
    let mut written = Vec::new();
    let mut writer = Writer::new(&mut written, &header).unwrap();
    entries.iter().for_each(|entry| writer.write(entry).unwrap());
    assert_eq!(String::from_utf8(written).unwrap(), clean());
    let by_serde: String = entries.iter().map(|entry| serde_json::to_string(entry).unwrap() + "\n").collect();
    assert_eq!(by_serde, EVENTS);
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
        (
            clean() + r#"{"t":4,"type":"frobnicate"}"#,
            "line 5: expected an event: unknown variant `frobnicate`",
        ),
        (clean() + END + EVENTS, "line 6: expected nothing after the \"end\" event on line 5"),
        (clean() + END + "\nrubbish", "line 7: expected nothing after"),
    ] {
        let error = read(text).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    assert!(matches!(read([0xFF, 0xFE, b'{', 0]), Err(ReadError::Utf16)));
}

#[test]
fn an_end_counts_only_if_the_file_ends_there() {
    let (whole, without_end) = (clean() + END, read(clean()).unwrap());
    assert_eq!(read(whole.clone() + "\r\n ").unwrap().1.len(), 4);
    for cut in ["{", "{\"t\":5,\"ty", "\0\0\0", "{\"t\0\0"] {
        assert_eq!(read(whole.clone() + cut).unwrap(), without_end, "{cut:?}");
    }
}

#[test]
fn a_stream_that_says_it_was_cut_is_read_as_far_as_it_goes() {
    struct Cut;

    impl Read for Cut {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            Err(io::ErrorKind::UnexpectedEof.into())
        }
    }

    for text in [clean(), clean() + &END[..9], clean() + END.trim_end(), clean() + END] {
        let (_, entries) = Reader::new(BufReader::new(text.as_bytes().chain(Cut))).unwrap();
        assert_eq!(entries.map(Result::unwrap).collect::<Vec<_>>(), read(clean()).unwrap().1);
    }
}

#[test]
fn nesting_is_read_up_to_its_limit_and_refused_past_it() {
    for (key, line) in [("\"seed\"", 1), ("\"client\"", 2)] {
        let nested = |levels: usize| {
            let note = format!("\"note\":{}{},{key}", "[".repeat(levels - 1), "]".repeat(levels - 1));
            read(clean().replace(key, &note))
        };
        assert_eq!(nested(127).unwrap(), read(clean()).unwrap());
        for levels in [128, 1_000_000] {
            let expected = format!("line {line}: nested deeper than the limit of 127 levels");
            assert_eq!(nested(levels).unwrap_err().to_string(), expected);
        }
    }
}

#[test]
fn an_error_quotes_neither_control_characters_nor_a_whole_long_line() {
    let name = format!("\\u001b[2J{}", "x".repeat(100_000));
    let error = read(clean().replace("recovered", &name)).unwrap_err().to_string();
    assert!(error.len() < 1000 && error.contains("\\u{1b}[2J") && error.ends_with("`end`"), "{error}");
}

#[test]
fn a_header_needs_only_its_format_and_the_shape_of_the_topic() {
    let (header, _) = read(r#"{"format":1,"topic":{"partitions":2,"replication_factor":3}}"#).unwrap();
    assert_eq!((header.guarantee, header.topic.min_insync_replicas), (Guarantee::Committed, 1));
    assert!(header.topic.retention && !header.target.strict_min_isr && !header.target.simulated);
}
