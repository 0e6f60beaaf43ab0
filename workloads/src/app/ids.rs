//! The JSON records that a service reads and writes, and the id in each.

use anyhow::{Context, Result, bail, ensure};
use highwater_history::Value;
use serde_json::{Value as Json, json};

#[derive(Clone, Debug)]
pub struct IdFormat {
    template: Json,
    /// As the user wrote it.
    field: String,
    pub(crate) output_field: String,
}

impl IdFormat {
    /// `field` is a key, or keys with dots between them. Without a template, an input holds nothing but its id.
    pub fn new(template: Option<&[u8]>, field: &str) -> Result<Self> {
        ensure!(!field.split('.').any(str::is_empty), "--id must name a field, such as id or order.id");
        let template = match template {
            None => field.rsplit('.').fold(json!(0), |inner, key| json!({ key: inner })),
            Some(bytes) => {
                let text = str::from_utf8(bytes).ok().context("it is not UTF-8 text, which JSON must be")?;
                serde_json::from_str(text.trim_start_matches('\u{feff}'))
                    .context("it is not one JSON value")?
            }
        };
        let format = Self { template, field: field.to_owned(), output_field: field.to_owned() };
        match format.template.pointer(&pointer(field, &format.template)) {
            Some(Json::Number(_) | Json::String(_)) => Ok(format),
            Some(_) => bail!("its field {field:?} must hold a number or a string, which the id replaces"),
            None => bail!("it has no field {field:?}; name the field that holds the id with --id"),
        }
    }

    /// For a service whose outputs have the id in another field than its inputs.
    pub fn with_output_field(self, field: &str) -> Result<Self> {
        ensure!(!field.split('.').any(str::is_empty), "--output-id must name a field, such as order_id");
        Ok(Self { output_field: field.to_owned(), ..self })
    }

    /// The id has the type that the template gives its field.
    pub fn encode(&self, id: Value) -> Vec<u8> {
        let mut record = self.template.clone();
        if let Some(field) = record.pointer_mut(&pointer(&self.field, &self.template)) {
            *field = if field.is_string() { json!(id.to_string()) } else { json!(id) };
        }
        record.to_string().into_bytes()
    }

    pub fn id_in(&self, payload: &[u8]) -> Option<String> {
        id_under(&self.field, payload)
    }

    pub(crate) fn id_in_output(&self, payload: &[u8]) -> Option<String> {
        id_under(&self.output_field, payload)
    }
}

/// `17`, `17.0` and `"17"` are one id, since a service may well turn one into another.
fn id_under(field: &str, payload: &[u8]) -> Option<String> {
    let record: Json = serde_json::from_slice(payload).ok()?;
    match record.pointer(&pointer(field, &record))? {
        Json::String(id) => Some(id.trim().to_owned()),
        Json::Number(id) if id.is_f64() => Some(id.as_f64()?.to_string()),
        Json::Number(id) => Some(id.to_string()),
        _ => None,
    }
}

/// A key that has dots in it wins over a path.
fn pointer(field: &str, record: &Json) -> String {
    let escaped = field.replace('~', "~0").replace('/', "~1");
    format!("/{}", if record.get(field).is_some() { escaped } else { escaped.replace('.', "/") })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_takes_the_place_and_the_type_of_its_field() {
        for (template, field, record) in [
            (None, "id", r#"{"id":7}"#),
            (None, "order.id", r#"{"order":{"id":7}}"#),
            (
                Some("\u{feff}{\"a\": [1], \"order\": {\"id\": \"x\"}}\r\n"),
                "order.id",
                r#"{"a":[1],"order":{"id":"7"}}"#,
            ),
            (Some(r#"{"a.b/c": 1}"#), "a.b/c", r#"{"a.b/c":7}"#),
        ] {
            let format = IdFormat::new(template.map(str::as_bytes), field).unwrap();
            assert_eq!(format.encode(7), record.as_bytes());
            assert_eq!(format.id_in(record.as_bytes()).unwrap(), "7");
        }
    }

    #[test]
    fn a_whole_number_is_one_id_however_it_is_written() {
        let format = IdFormat::new(None, "id").unwrap();
        assert_eq!(format.id_in(br#"{"id": 7.0}"#).unwrap(), "7");
        for record in ["", "7", r#"{"id": null}"#, r#"{"ID": 7}"#] {
            assert_eq!(format.id_in(record.as_bytes()), None, "{record}");
        }
    }

    #[test]
    fn says_what_is_wrong_with_a_template() {
        for (template, cause) in [
            (&b"{\"id\": 1} {}"[..], "not one JSON value"),
            (b"\xff\xfe{\0", "not UTF-8"),
            (b"{\"key\": 1}", "no field \"id\""),
            (b"{\"id\": {}}", "a number or a string"),
        ] {
            let error = IdFormat::new(Some(template), "id").unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
