use highwater_history::Offset;
use highwater_interfaces::WireError;
use highwater_wire::{ApiKey, ResponseError, StrBytes};

use crate::Versions;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Wire(#[from] WireError),
    #[error("Highwater needs {api:?} {}, but the broker offers {}", span(Some(usable)), span(offered.as_ref()))]
    Unsupported { api: ApiKey, usable: Versions, offered: Option<Versions> },
    /// The broker answered with an error code.
    #[error("{api:?} answered with {code:?}{}", message.as_ref().map_or(String::new(), |text| format!(": {text}")))]
    Refused { api: ApiKey, code: ResponseError, message: Option<String> },
    #[error("offset {0} is out of range")]
    OutOfRange(Offset),
    #[error("{0:?} answered with no result")]
    NoResult(ApiKey),
}

impl Error {
    pub fn code(&self) -> Option<ResponseError> {
        if let Self::Refused { code, .. } = self { Some(*code) } else { None }
    }
}

fn span(versions: Option<&Versions>) -> String {
    match versions {
        None => "none".to_owned(),
        Some(one) if one.start() == one.end() => format!("v{}", one.start()),
        Some(range) => format!("v{} to v{}", range.start(), range.end()),
    }
}

/// Fails unless the error code is 0.
pub fn check(api: ApiKey, code: i16) -> Result<()> {
    check_with(api, code, None)
}

/// The same for an answer that says why.
pub(crate) fn check_with(api: ApiKey, code: i16, message: Option<StrBytes>) -> Result<()> {
    let Some(code) = ResponseError::try_from_code(code) else { return Ok(()) };
    Err(Error::Refused { api, code, message: message.as_deref().map(highwater_secrets::scrub) })
}

/// Takes this error code for success.
pub(crate) fn unless(harmless: ResponseError, outcome: Result<()>) -> Result<()> {
    outcome.or_else(|error| if error.code() == Some(harmless) { Ok(()) } else { Err(error) })
}

/// The result of a request about one thing.
pub(crate) fn first<T>(api: ApiKey, results: impl IntoIterator<Item = T>) -> Result<T> {
    results.into_iter().next().ok_or(Error::NoResult(api))
}

/// The same, unless it has an error code.
pub(crate) fn first_ok<T>(
    api: ApiKey,
    results: impl IntoIterator<Item = T>,
    code: fn(&T) -> i16,
) -> Result<T> {
    let result = first(api, results)?;
    check(api, code(&result)).map(|()| result)
}
