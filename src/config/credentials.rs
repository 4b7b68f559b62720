//! Where the gateway listens, and what it wants for a login. Read only when the worker is about to connect.

use std::path::Path;

use hyper::Uri;
use serde_json::Value;

use super::{ConfigValue, Document, Paths, paths};
use crate::base::files::read_text;
use crate::base::{Context, Error, Result};
use crate::model::ids::{fold, non_blank};

const MAX_SECRET_FILE_BYTES: u64 = 1024 * 1024;

/// The `gateway` block of the worker's file, for what the gateway's own config cannot tell it.
#[derive(Clone, Debug, Default)]
pub struct LoginOverrides {
    pub url: Option<Uri>,
    pub secret_file: Option<std::path::PathBuf>,
}

/// Has no `Debug`, so that it cannot reach a log.
#[derive(PartialEq)]
pub enum Secret {
    Token(String),
    Password(String),
    None,
}

pub struct Login {
    pub url: Uri,
    pub secret: Secret,
    /// Where the secret came from.
    pub source: String,
}

impl Login {
    /// Unless the operator set a URL, the address is `port` on loopback, whatever the gateway binds to.
    pub fn read(config: &Document, overrides: &LoginOverrides, paths: &Paths, port: u16) -> Result<Self> {
        let tls = config.root().get("gateway.tls.enabled")?;
        if overrides.url.is_none() && tls.flag()? == Some(true) {
            return Err(tls.error("the worker does not speak TLS; run a local tunnel and name it in its gateway.url"));
        }
        let url = overrides
            .url
            .clone()
            .map_or_else(|| format!("ws://127.0.0.1:{port}").parse(), Ok)
            .map_err(Error::failed)?;

        let auth = config.root().get("gateway.auth")?;
        let is_given = |key: &str| auth.raw().get(key).is_some() || config.variable(&variable_for(key)).is_some();
        let (key, wrap): (_, fn(String) -> Secret) = match auth.get("mode")?.id()?.map(|mode| fold(&mode)).as_deref() {
            Some("none") => return Ok(Self { url, secret: Secret::None, source: "gateway.auth.mode".into() }),
            // Behind a trusted proxy, local callers use the password.
            Some("password" | "trusted-proxy") => ("password", Secret::Password),
            None if is_given("password") && auth.raw().get("token").is_none() => ("password", Secret::Password),
            _ => ("token", Secret::Token),
        };
        let (node, variable) = (auth.get(key)?, variable_for(key));
        let (secret, source) = if let Some(file) = &overrides.secret_file {
            (Some(read_secret_file(file)?), file.display().to_string())
        } else if node.raw().is_object() {
            (Some(resolve_reference(&node, config, paths)?), node.place())
        } else if let Some(text) = node.id()? {
            (named_variable(&text).map_or(Some(text.clone()), |name| config.variable(name)), node.place())
        } else {
            (config.variable(&variable), variable.clone())
        };
        match secret.as_deref().and_then(non_blank) {
            Some(secret) => Ok(Self { url, secret: wrap(secret.to_owned()), source }),
            None => Err(node.error(format!(
                "no {key} found; set it there or in {variable}, or set the worker's gateway.secretFile"
            ))),
        }
    }
}

fn variable_for(key: &str) -> String {
    format!("OPENCLAW_GATEWAY_{}", key.to_ascii_uppercase())
}

/// `$NAME`, the short form of a reference to a variable.
fn named_variable(text: &str) -> Option<&str> {
    let is_name = |name: &&str| {
        name.starts_with(|c: char| c.is_ascii_uppercase())
            && name.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_')
    };
    text.strip_prefix('$').filter(is_name)
}

fn read_secret_file(path: &Path) -> Result<String> {
    let text = read_text(path, MAX_SECRET_FILE_BYTES).map_err(Error::into_usage)?;
    text.ok_or_else(|| Error::usage("no such file; it should hold the gateway's secret")).at(path)
}

/// `{source, provider, id}`. The worker runs no secret command.
fn resolve_reference(reference: &ConfigValue, config: &Document, paths: &Paths) -> Result<String> {
    let id = reference.get("id")?.id()?.unwrap_or_default();
    match reference.get("source")?.id()?.as_deref() {
        Some("env") => config.variable(&id).ok_or_else(|| {
            reference.error(format!("{id} is not set; set it for this process, or in the state directory's .env"))
        }),
        Some("file") => {
            let name = reference.get("provider")?.id()?.unwrap_or_default();
            let provider = config.root().get("secrets.providers")?.get(&name)?;
            let path = provider.get("path")?.id()?.ok_or_else(|| provider.error("needs a path"))?;
            let path = paths::expand(path.as_ref(), &paths.home)?;
            let text = read_secret_file(&path)?;
            if provider.get("mode")?.id()?.as_deref() == Some("singleValue") {
                return Ok(text);
            }
            let secrets: Option<Value> = serde_json::from_str(&text).ok();
            let secret = secrets.as_ref().and_then(|secrets| secrets.pointer(&id)?.as_str()).map(str::to_owned);
            secret.ok_or_else(|| Error::usage(format!("must be JSON with text at {id}"))).at(&path)
        }
        _ => Err(reference.error("only env and file references can be read; set the worker's gateway.secretFile")),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn login(config: Value, overrides: impl Fn(&Path) -> LoginOverrides) -> Result<Login> {
        let folder = tempfile::tempdir().unwrap();
        let paths = Paths::in_state(folder.path().to_owned(), folder.path().to_owned());
        let write = |name: &str, text: &str| std::fs::write(folder.path().join(name), text).unwrap();
        write("openclaw.json", &config.to_string());
        write(".env", "NOTE=it's mine\r\nMADE_UP=from-dotenv\r\nOPENCLAW_GATEWAY_TOKEN=made-up$tok-en");
        write("secrets.json", r#"{"gateway": {"token": "from-json"}}"#);
        write("secret", "\u{feff}from-file\r\n");
        Login::read(&Document::gateway(&paths)?, &overrides(folder.path()), &paths, 4242)
    }

    fn with_auth(auth: Value) -> Result<Login> {
        let providers = json!({"many": {"path": "~/secrets.json"}, "one": {"path": "~/secret", "mode": "singleValue"}});
        login(json!({"gateway": {"auth": auth}, "secrets": {"providers": providers}}), |_| LoginOverrides::default())
    }

    #[test]
    fn finds_the_secret_wherever_the_gateway_would() {
        let token = |text: &str| Secret::Token(text.into());
        for (auth, expected) in [
            (json!({"token": "plain"}), token("plain")),
            (json!({"mode": "token"}), token("made-up$tok-en")),
            (json!({"token": "${MADE_UP}"}), token("from-dotenv")),
            (json!({"token": "$MADE_UP"}), token("from-dotenv")),
            (json!({"token": {"source": "env", "provider": "default", "id": "MADE_UP"}}), token("from-dotenv")),
            (json!({"token": {"source": "file", "provider": "many", "id": "/gateway/token"}}), token("from-json")),
            (json!({"token": {"source": "file", "provider": "one", "id": "value"}}), token("from-file")),
            (json!({"password": "p"}), Secret::Password("p".into())),
            (json!({"mode": "password", "token": "t", "password": "p"}), Secret::Password("p".into())),
            (json!({"mode": "none", "token": "t"}), Secret::None),
        ] {
            assert!(with_auth(auth.clone()).unwrap().secret == expected, "{auth}");
        }
    }

    #[test]
    fn a_secret_out_of_reach_names_the_fix() {
        let command = json!({"token": {"source": "exec", "provider": "vault", "id": "x"}});
        assert!(with_auth(command.clone()).err().unwrap().to_string().contains("gateway.secretFile"));
        let from_file = |folder: &Path| LoginOverrides { secret_file: Some(folder.join("secret")), url: None };
        assert!(
            login(json!({"gateway": {"auth": command}}), from_file).unwrap().secret
                == Secret::Token("from-file".into())
        );
    }

    #[test]
    fn credentials_stay_on_loopback_whatever_the_gateways_config_names() {
        let gateway =
            json!({"auth": {"token": "t"}, "customBindHost": "a.invalid", "remote": {"url": "ws://b.invalid"}});
        assert_eq!(
            login(json!({"gateway": gateway}), |_| LoginOverrides::default()).unwrap().url,
            "ws://127.0.0.1:4242/"
        );
    }
}
