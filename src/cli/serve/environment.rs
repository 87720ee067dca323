//! The settings that a container gives in environment variables. A flag beats them.

use std::net::ToSocketAddrs;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use crate::cli::args::ServeArgs;
use crate::cli::failure::{Failure, Result};

const USUAL_TOKEN_VARIABLE: &str = "DEEPAR_TOKEN";
/// Where SageMaker mounts a model.
const SAGEMAKER_MODEL: &str = "/opt/ml/model";
const USUAL_BODY_MB: u16 = 6;

/// `flag`, or else the first of the variables `names` that isn't empty.
fn flag_or<T: FromStr>(flag: Option<T>, names: &[&str], expected: &str) -> Result<Option<T>> {
    let given = |&name: &&str| {
        Some((name.to_owned(), std::env::var(name).ok().filter(|text| !text.trim().is_empty())?))
    };
    let Some((name, text)) = names.iter().find_map(given).filter(|_| flag.is_none()) else {
        return Ok(flag);
    };
    let wrong = |_| {
        Failure::input(format!(
            "the environment variable {name} is {text:?}; it must be {expected}"
        ))
    };
    text.trim().parse().map(Some).map_err(wrong)
}

/// SageMaker's port beats the image's own.
pub(super) fn address(args: &ServeArgs) -> Result<(String, u16)> {
    let host = flag_or(args.host.clone(), &["DEEPAR_HOST"], "an address")?;
    let port =
        flag_or(args.port, &["SAGEMAKER_BIND_TO_PORT", "DEEPAR_PORT"], "a port, from 0 to 65535")?;
    Ok((host.unwrap_or("127.0.0.1".to_owned()), port.unwrap_or(8080)))
}

pub(super) fn model_folder(args: &ServeArgs) -> Option<PathBuf> {
    let named = std::env::var_os("DEEPAR_MODEL").filter(|folder| !folder.is_empty());
    args.run.sources.model.clone().or(named.map(PathBuf::from))
}

pub(super) fn max_body_mb(args: &ServeArgs) -> Result<usize> {
    let least = if args.max_body_mb.is_some() { 1 } else { USUAL_BODY_MB };
    let given = flag_or(args.max_body_mb, &["SAGEMAKER_MAX_PAYLOAD_IN_MB"], "a whole number")?;
    Ok(given.unwrap_or(0).clamp(least, 1024).into())
}

pub(super) fn token(args: &ServeArgs) -> Result<Option<String>> {
    let name = args.token_env.as_deref().unwrap_or(USUAL_TOKEN_VARIABLE);
    match std::env::var(name) {
        Ok(token) if !token.trim().is_empty() => Ok(Some(token.trim().to_owned())),
        Err(std::env::VarError::NotPresent) if args.token_env.is_none() => Ok(None),
        _ => Err(Failure::input(format!(
            "the environment variable {name} holds no token; set it to a secret"
        ))),
    }
}

/// Refuses to let anyone on the network ask for forecasts, unless something is known to guard the address.
pub(super) fn check_guard(args: &ServeArgs, (host, port): &(String, u16)) -> Result<()> {
    let is_in_sagemaker = std::env::vars_os()
        .any(|(name, _)| name.as_encoded_bytes().starts_with(b"SAGEMAKER_"))
        || model_folder(args).as_deref() == Some(Path::new(SAGEMAKER_MODEL));
    // An address that can't be resolved fails when it is bound.
    let is_open = || {
        (&**host, *port).to_socket_addrs().into_iter().flatten().any(|one| !one.ip().is_loopback())
    };
    if args.no_token || is_in_sagemaker || token(args)?.is_some() || !is_open() {
        return Ok(());
    }
    Err(Failure::input(format!(
        "anyone who can reach {host} could ask for forecasts; set {USUAL_TOKEN_VARIABLE} to a secret, or give --no-token if something else guards it"
    )))
}
