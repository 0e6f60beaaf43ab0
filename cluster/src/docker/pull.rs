//! Pulls an image, with the user's login for its registry.

use anyhow::{Context, Result, bail};
use base64::prelude::{BASE64_URL_SAFE, Engine as _};
use docker_credential::DockerCredential;
use http_body_util::BodyExt;
use hyper::Method;
use serde_json::{Deserializer, Value, json};

use super::api::{Engine, url_encoded};

const DOCKER_HUB: &str = "https://index.docker.io/v1/";
/// Many images exist for this platform only, and Docker Desktop emulates it.
const FALLBACK_PLATFORM: &str = "linux/amd64";

/// Empty for the engine's own.
pub fn platform() -> String {
    std::env::var("DOCKER_DEFAULT_PLATFORM").unwrap_or_default().trim().to_owned()
}

pub async fn pull(engine: &Engine, image: &str) -> Result<()> {
    // Without a tag or a digest, the engine would pull every tag.
    let has_tag = image.rsplit('/').next().is_some_and(|name| name.contains(':'));
    let image = if has_tag { image.to_owned() } else { format!("{image}:latest") };
    let registry = image.split_once('/').map(|(first, _)| first).filter(|first| first.contains(['.', ':']));
    let registry = registry.unwrap_or(DOCKER_HUB).to_owned();
    let login = tokio::task::spawn_blocking(move || login(&registry)).await?;
    let login = BASE64_URL_SAFE.encode(login.to_string());
    let pull_for = async |platform: &str| {
        let path =
            format!("/images/create?fromImage={}&platform={}", url_encoded(&image), url_encoded(platform));
        let request = engine.request(Method::POST, &path).header("X-Registry-Auth", &login);
        let progress = engine.send(request, None).await?.collect().await?.to_bytes();
        // Once the download has begun, a failure comes as a progress message.
        for message in Deserializer::from_slice(&progress).into_iter::<Value>() {
            if let Some(error) = message?["errorDetail"]["message"].as_str() {
                bail!("{error}");
            }
        }
        Ok(())
    };
    let Err(error) = pull_for(&platform()).await else { return Ok(()) };
    pull_for(FALLBACK_PLATFORM).await.or(Err(error)).context("cannot pull the image")
}

/// Blocks while a credential helper runs. Without a login the pull is anonymous.
fn login(registry: &str) -> Value {
    let credential = match std::env::var("DOCKER_AUTH_CONFIG") {
        Ok(config) => docker_credential::get_credential_from_reader(config.as_bytes(), registry),
        Err(_) => docker_credential::get_credential(registry),
    };
    match credential {
        Ok(DockerCredential::IdentityToken(token)) => {
            json!({ "serveraddress": registry, "identitytoken": token })
        }
        Ok(DockerCredential::UsernamePassword(username, password)) => {
            json!({ "serveraddress": registry, "username": username, "password": password })
        }
        Err(_) => json!({}),
    }
}
