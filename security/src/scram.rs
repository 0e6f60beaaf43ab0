//! SCRAM (RFC 5802) as Kafka implements it. Kafka hashes a password as it is, so a library that normalises it first
//! would fail on some.

use anyhow::{Context, Result, ensure};
use openssl::base64::{decode_block, encode_block};
use openssl::hash::{MessageDigest, hash};
use openssl::pkey::PKey;
use openssl::sign::Signer;

/// Kafka allows 4,096 to 16,384. Fewer would make the proof cheap to crack, and far more would hang the run.
const ITERATIONS: std::ops::RangeInclusive<usize> = 4_096..=1_000_000;

pub struct Scram {
    digest: MessageDigest,
    user: String,
    password: String,
    nonce: String,
    /// What the server must answer to the proof, once that has been sent.
    signature: Option<String>,
}

impl Scram {
    pub fn new(digest: MessageDigest, user: &str, password: &str) -> Result<Self> {
        let mut nonce = [0; 24];
        openssl::rand::rand_bytes(&mut nonce)?;
        let user = user.replace('=', "=3D").replace(',', "=2C");
        Ok(Self { digest, user, password: password.to_owned(), nonce: encode_block(&nonce), signature: None })
    }

    pub fn opening(&self) -> String {
        format!("n,,n={},r={}", self.user, self.nonce)
    }

    pub fn answer(&mut self, challenge: &str) -> Result<Option<String>> {
        let field = |name| challenge.split(',').find_map(|field| field.strip_prefix(name));
        if let Some(signature) = &self.signature {
            ensure!(field("v=") == Some(signature), "the broker could not prove that it knows the password");
            return Ok(None);
        }
        let nonce = field("r=").filter(|nonce| nonce.starts_with(&self.nonce));
        let salt = field("s=").and_then(|salt| decode_block(salt).ok());
        let iterations =
            field("i=").and_then(|count| count.parse().ok()).filter(|it| ITERATIONS.contains(it));
        let ((nonce, salt), iterations) =
            nonce.zip(salt).zip(iterations).context("its SCRAM challenge is not valid")?;
        let mut salted = vec![0; self.digest.size()];
        openssl::pkcs5::pbkdf2_hmac(self.password.as_bytes(), &salt, iterations, self.digest, &mut salted)?;
        let closing = format!("c=biws,r={nonce}");
        let transcript = format!("n={},r={},{challenge},{closing}", self.user, self.nonce);
        let client_key = self.hmac(&salted, "Client Key")?;
        let signed = self.hmac(&hash(self.digest, &client_key)?, &transcript)?;
        let proof: Vec<u8> = client_key.iter().zip(signed).map(|(key, signed)| key ^ signed).collect();
        self.signature = Some(encode_block(&self.hmac(&self.hmac(&salted, "Server Key")?, &transcript)?));
        Ok(Some(format!("{closing},p={}", encode_block(&proof))))
    }

    fn hmac(&self, key: &[u8], text: &str) -> Result<Vec<u8>> {
        let key = PKey::hmac(key)?;
        Ok(Signer::new(self.digest, &key)?.sign_oneshot_to_vec(text.as_bytes())?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn trusts_only_a_server_that_knows_the_password() {
        let start = || Scram::new(MessageDigest::sha256(), "a,b", "pencil").unwrap();
        let mut scram = start();
        assert!(scram.opening().starts_with("n,,n=a=2Cb,r="));
        let proof = scram.answer(&format!("r={}more,s=c2FsdA==,i=4096", scram.nonce)).unwrap().unwrap();
        assert!(proof.starts_with(&format!("c=biws,r={}more,p=", scram.nonce)));
        assert!(scram.answer("v=AAAA").is_err());
        assert!(start().answer("r=another,s=c2FsdA==,i=4096").is_err());
        let mut scram = start();
        assert!(scram.answer(&format!("r={},s=c2FsdA==,i=1", scram.nonce)).is_err());
    }
}
