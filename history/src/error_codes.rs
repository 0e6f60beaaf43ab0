//! The error codes that a healthy cluster does not give, and how each client library spells them.

crate::named_enum! {
    pub enum ErrorCode as "error code" {
        UnknownServerError = "UNKNOWN_SERVER_ERROR",
        InvalidRecord = "INVALID_RECORD",
        CorruptMessage = "CORRUPT_MESSAGE",
        InvalidTxnState = "INVALID_TXN_STATE",
        InvalidProducerIdMapping = "INVALID_PRODUCER_ID_MAPPING",
        /// INVALID_PRODUCER_EPOCH says the same to older clients.
        ProducerFenced = "PRODUCER_FENCED",
    }
}

impl ErrorCode {
    /// The code that a client's error names, if it is one of these.
    pub fn named_in(error: &str) -> Option<Self> {
        let words = || error.split(|it: char| !it.is_ascii_alphanumeric() && it != '_');
        let is_named = |code: &Self| {
            let (names, phrases) = code.spellings();
            words().any(|word| word == code.name() || names.contains(&word))
                || phrases.iter().any(|phrase| error.contains(phrase))
        };
        match error {
            // The built-in client's name for it, which is too common a word to look for.
            "Unknown" => Some(Self::UnknownServerError),
            _ if error.contains("Invalid message size") => None,
            _ => Self::ALL.iter().copied().find(is_named),
        }
    }

    /// Its names in Java and in Rust's libraries, and the descriptions that stand for it.
    fn spellings(self) -> (&'static [&'static str], &'static [&'static str]) {
        match self {
            Self::UnknownServerError => (
                &["UnknownServerError", "UnknownServerException"],
                &["Unknown broker error", "The server experienced an unexpected error"],
            ),
            Self::InvalidRecord => {
                (&["InvalidRecord", "InvalidRecordException"], &["failed to validate record"])
            }
            Self::CorruptMessage => (
                &["CorruptMessage", "CorruptRecordException", "InvalidMessage"],
                &["Broker: Invalid message"],
            ),
            Self::InvalidTxnState => (
                &["InvalidTxnState", "InvalidTxnStateException", "InvalidTransactionalState"],
                &["transactional operation in an invalid state"],
            ),
            Self::InvalidProducerIdMapping => (
                &["InvalidProducerIdMapping", "InvalidPidMappingException"],
                &["not currently assigned to its transactional id"],
            ),
            Self::ProducerFenced => (
                &[
                    "ProducerFenced",
                    "ProducerFencedException",
                    "INVALID_PRODUCER_EPOCH",
                    "InvalidProducerEpoch",
                    "InvalidProducerEpochException",
                ],
                &[
                    "operation with an old epoch",
                    "newer producer with the same",
                    "fenced by a newer instance",
                ],
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::ErrorCode::{self, *};

    #[test]
    fn a_code_is_found_in_each_spelling_and_a_similar_one_is_not() {
        for (error, code) in [
            ("Unknown", Some(UnknownServerError)),
            (
                "Unexpected error in commit: The server experienced an unexpected error",
                Some(UnknownServerError),
            ),
            ("Got error produce response, retrying. Error: CORRUPT_MESSAGE", Some(CorruptMessage)),
            ("KafkaException: failed; InvalidTxnStateException: no", Some(InvalidTxnState)),
            ("Broker: Broker failed to validate record", Some(InvalidRecord)),
            ("InvalidRecordStateException: the lock has expired", None),
            ("Broker: Invalid message size", None),
            ("InvalidMessageSize", None),
            ("Local: Unknown partition", None),
        ] {
            assert_eq!(ErrorCode::named_in(error), code, "{error}");
        }
    }
}
