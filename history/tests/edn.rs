//! Reading `history.edn` in every form that it comes in, and refusing what is not one.

use std::io::Read;

use highwater_history::jepsen::{Action, Datum, MAX_DEPTH, MAX_OPERATION_BYTES, Op, Reader, Step};

const INVOKE: &str = "{:index 0, :time 5, :type :invoke, :process 1, :f :txn, :value [[:send 2 3] [:poll]]}";
const OK: &str =
    "{:index 1, :time 6, :type :ok, :process 1, :f :txn, :value [[:send 2 [4 3]] [:poll {2 [[0 1]]}]]}";
const EVERY_KIND_OF_VALUE: &str = r##"[#object[java.lang.Object 0x1b6d3586 "a \"}\" ; \\"] #error {:via [{:at nil}]}
    #inst "2024-01-01" #{1 #{}} \] \" \\ \newline \é \, #_ #_ 1 [2] ##Inf ##-Inf ##NaN -1/2 7N 1.5M 1e-9 #:a{:b 1}
    #::{:c 2} #"[\"" #'a/b ^:meta (a.b$c_BANG_ +) :a#b' ; a comment ]
    #my.Record{:x ()}]"##;

fn read(input: impl Read) -> Result<(Vec<Op>, bool), String> {
    let mut reader = Reader::new(input);
    let ops = reader.by_ref().collect::<Result<_, _>>().map_err(|error| error.to_string())?;
    Ok((ops, reader.is_cut_short()))
}

fn with_field(op: &str, field: &str) -> String {
    format!("{}, {field}}}", op.strip_suffix('}').unwrap())
}

fn forms() -> Vec<String> {
    vec![
        format!("{INVOKE}\n{OK}"),
        format!("\u{FEFF}{INVOKE}\r\n\r\n{OK}\r\n"),
        format!("; one\n\n{INVOKE} ; two\n#_{INVOKE}\n{OK}\n; three"),
        format!("[{INVOKE},\n {OK}]\n"),
        format!("({INVOKE}{OK})"),
        format!("#jepsen.history.Op{INVOKE}\n#jepsen.history/Op {OK}\n"),
        format!("{INVOKE}\n{OK}\n").replace(", ", "\n\t"),
        format!("{INVOKE}\n{OK}\n").replace("[4 3]", "[ +4N, #_x 3N ]").replace("[[0 1]]", "((0 1))"),
        format!("{INVOKE}\n{}\n", with_field(OK, &format!(":error {EVERY_KIND_OF_VALUE}, \"name\" 1"))),
        format!(
            "{INVOKE}\n{{:process :nemesis, :type :info, :f :send, :value {EVERY_KIND_OF_VALUE}}}\n{OK}\n"
        ),
        format!("{{:value [[:send 2 3] [:poll nil]], :f :txn, :time 5, :process 1, :type :invoke}}\n{OK}\n"),
    ]
}

#[test]
fn every_form_reads_like_the_clean_file() {
    let (clean, _) = read(forms()[0].as_bytes()).unwrap();
    assert_eq!(clean[1].to_string(), OK);
    for form in forms() {
        assert_eq!(read(form.as_bytes()), Ok((clean.clone(), false)), "{form}");
    }
}

#[test]
fn a_file_cut_at_any_byte_is_no_error() {
    for form in forms() {
        let (whole, _) = read(form.as_bytes()).unwrap();
        for end in 3..form.len() {
            let (ops, _) = read(&form.as_bytes()[..end])
                .or_else(|error| {
                    // Until one operation has spanned lines, one that ends with its line is taken to be unclosed.
                    assert!(error.contains("end of its line"), "{error} at {end} of {form}");
                    read(&form.as_bytes()[..form[..end].trim_end().len()])
                })
                .unwrap();
            assert!(whole.starts_with(&ops), "{end} of {form}");
        }
    }
    for cut in [format!("{INVOKE}\n{}", &OK[..40]), format!("[{INVOKE}\n")] {
        assert_eq!(read(cut.as_bytes()).map(|(ops, cut)| (ops.len(), cut)), Ok((1, true)));
    }
}

#[test]
fn no_damage_to_one_byte_makes_the_reader_panic() {
    let whole =
        format!("[{INVOKE}\n{}]", with_field(OK, &format!(":error {EVERY_KIND_OF_VALUE}"))).into_bytes();
    let mut refused = 0;
    for (at, byte) in (0..whole.len()).flat_map(|at| b"[]{}()\"\\#^;:9\n\0\xFF".map(|byte| (at, byte))) {
        let damaged = [&whole[..at], &[byte], &whole[at + 1..]].concat();
        refused += usize::from(read(&damaged[..]).is_err_and(|error| error.starts_with("line ")));
    }
    assert!(refused > whole.len());
}

#[test]
fn operations_straddle_the_buffer_and_lines_are_still_counted() {
    let long = with_field(OK, &format!(":error \"{}\"", "x".repeat(1 << 20)));
    let text = format!("{}{long}\n", format!("{INVOKE}\n{OK}\n").repeat(5_000));
    assert_eq!(read(text.as_bytes()).unwrap().0.len(), 10_001);
    assert!(
        read(format!("{text}oops\n").as_bytes())
            .unwrap_err()
            .starts_with("line 10002: expected an operation")
    );
}

#[test]
fn equal_keys_are_equal_however_they_are_spelled() {
    let key = |polled: &str| {
        let (mut ops, _) = read(OK.replace("{2 [[0 1]]}", polled).as_bytes()).unwrap();
        let Action::Transact { mut steps, .. } = ops.remove(0).action else { panic!("not a transaction") };
        let Some(Step::Poll { key, .. }) = steps.pop() else { panic!("not a poll") };
        key
    };
    assert_eq!(key("{{:b (1, 2), :a #{2 1}} []}"), key("{{:a #{1 2} :b [1 2]} []}"));
    assert_eq!(key("#:topic{:a []}"), key("{:topic/a []}"));
    assert_eq!(key("{-9223372036854775808 []}"), Datum::Integer(i64::MIN));
    assert_ne!(key("{\"8\" []}"), key("{8 []}"));
}

#[test]
fn a_malformed_line_is_named_with_what_was_expected() {
    for (bad, expected) in [
        ("INFO jepsen.util".to_owned(), "an operation"),
        (OK.replace(":ok", ":okay"), ":invoke, :ok, :fail or :info as :type, but found \":okay"),
        (OK.replace(":type :ok, ", ""), "a :type"),
        (OK.replace(":process 1, ", ""), "a :process"),
        (OK.replace(":f :txn, ", ""), "an :f"),
        (OK.replace(":value", ":valve"), "a :value"),
        (OK.replace(":send", ":append"), ":send or :poll"),
        (OK.replace("[4 3]", "[4 3 2]"), "the end of this [offset value] pair"),
        (OK.replace("[4 3]", "[99999999999999999999 3]"), "an offset"),
        (OK.replace("[[0 1]]", "[0 1]"), "an [offset value] pair"),
        (OK.replace("{2 [[0 1]]}", "[]"), "a map from keys"),
        (OK.replace("]]}]]}", "]]}]]"), "a field's name or }"),
        (with_field(OK, ":type :ok"), "each field only once"),
        (with_field(OK, ":error {:odd}"), "a value"),
        (with_field(OK, ":error 12$"), "a value"),
        (with_field(OK, ":error [{:never :closed"), "this operation to be closed"),
        (with_field(OK, ":error \"never closed"), "this operation to be closed"),
    ] {
        let error = read(format!("{INVOKE}\n{bad}\n{INVOKE}\n").as_bytes()).unwrap_err();
        assert!(error.starts_with(&format!("line 2: expected {expected}")), "{bad}: {error}");
    }
    assert!(read(format!("{INVOKE}\n{}\n", &OK[..40]).as_bytes()).unwrap_err().starts_with("line 2"));
    assert!(read(format!("[{INVOKE}] {OK}").as_bytes()).unwrap_err().contains("nothing after"));
    assert!(read(&b"\xFF\xFE{\0"[..]).unwrap_err().contains("UTF-16"));
}

#[test]
fn endless_input_is_refused_at_the_stated_limits() {
    for opener in ["[", "(", "{", "#{", "#_", "#tag ", "^"] {
        let error = read(format!("{{:error {}", opener.repeat(100_000)).as_bytes()).unwrap_err();
        assert_eq!(error, format!("line 1: nested deeper than the limit of {MAX_DEPTH} levels"));
    }
    let deepest = format!(":error {}{}", "[".repeat(MAX_DEPTH), "]".repeat(MAX_DEPTH));
    assert!(read(with_field(OK, &deepest).as_bytes()).is_ok());
    for start in ["{:error \"", ";"] {
        let error = read(start.as_bytes().chain(std::io::repeat(b'x'))).unwrap_err();
        assert!(error.ends_with(&format!("limit of {} MiB", MAX_OPERATION_BYTES >> 20)), "{error}");
    }
}
