//! A broker's and a client's identity, in the stores that Java's keytool writes and in PEM.

use std::path::Path;
use std::process::Command;

use openssl::pkcs12::Pkcs12;
use openssl::symm::Cipher;

use super::SECRET;
use crate::harness::succeed;

/// Writes `NAME.p12`, `NAME.crt` and `NAME.key` for `broker` and `client`, and `client.jks`, `trust.jks` and `trust.p12`.
pub fn write(folder: &Path) {
    let keytool = |flags: String| {
        succeed(Command::new("keytool").args(flags.split(' ')).arg("-noprompt").current_dir(folder));
    };
    for name in ["broker", "client"] {
        keytool(format!(
            "-genkeypair -keyalg RSA -alias {name} -dname CN={name} -ext san=ip:127.0.0.1 -keystore {name}.p12 -storepass {SECRET}"
        ));
        let store = Pkcs12::from_der(&std::fs::read(folder.join(format!("{name}.p12"))).unwrap()).unwrap();
        let store = store.parse2(SECRET).unwrap();
        let key =
            store.pkey.unwrap().private_key_to_pem_pkcs8_passphrase(Cipher::aes_128_cbc(), SECRET.as_bytes());
        std::fs::write(folder.join(format!("{name}.key")), key.unwrap()).unwrap();
        std::fs::write(folder.join(format!("{name}.crt")), store.cert.unwrap().to_pem().unwrap()).unwrap();
    }
    keytool(format!(
        "-importkeystore -srckeystore client.p12 -srcstorepass {SECRET} -alias client -destkeystore client.jks \
         -deststoretype JKS -deststorepass {SECRET} -destkeypass key-{SECRET}"
    ));
    for (name, kind) in [("trust.jks", "JKS"), ("trust.p12", "PKCS12")] {
        keytool(format!(
            "-importcert -file broker.crt -keystore {name} -storetype {kind} -storepass {SECRET}"
        ));
    }
}
