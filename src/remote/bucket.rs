//! A remote in S3, through `object_store`.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use futures_util::TryStreamExt;
use object_store::Error::AlreadyExists;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::path::Path as Key;
use object_store::{
    ClientConfigKey, ObjectStore, ObjectStoreExt, PutMode, PutPayload, RetryConfig,
};
use tokio::runtime::{Builder, Runtime};

use super::objects::{Objects, unusable_address};
use crate::error::{Error, Result, excerpt};

/// The most of an error's text that is shown. It can include a whole response.
const MAX_ERROR_BYTES: usize = 600;
/// How often a write is tried while it conflicts with another. The pause doubles each time.
const MAX_WRITE_TRIES: u32 = 8;
const FIRST_PAUSE: Duration = Duration::from_millis(50);

/// The objects under one prefix of an S3 bucket.
pub(super) struct Bucket {
    store: Box<dyn ObjectStore>,
    prefix: Key,
    /// Where it is, as the user wrote it.
    address: String,
    /// Runs the requests, since `object_store` is asynchronous and its callers here are not.
    runtime: Runtime,
}

impl Bucket {
    /// Opens `s3://BUCKET/PREFIX`. It makes no request yet.
    pub(super) fn open(address: &str) -> Result<Self> {
        let rest = address.trim_start_matches("s3://");
        let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
        if !is_bucket_name(bucket) {
            return Err(unusable_address(address, "that is no bucket's name"));
        }
        refuse_unread_profile()?;
        let store =
            open_s3(bucket).map_err(|cause| unusable_address(address, &cause).caused_by(cause))?;
        let runtime = Builder::new_multi_thread().worker_threads(2).enable_all().build();
        Ok(Self {
            store,
            prefix: Key::parse(prefix)
                .map_err(|cause| unusable_address(address, &cause).caused_by(cause))?,
            address: address.to_owned(),
            runtime: runtime.map_err(|cause| Error::io("start", "threads".as_ref(), cause))?,
        })
    }

    /// The full key of the object or folder called `name`.
    fn key(&self, name: &str) -> Key {
        self.prefix.parts().chain(name.split('/').map(Into::into)).collect()
    }

    /// The error for a request that failed to `action` (a verb) the remote.
    fn request_failed(&self, action: &str, cause: object_store::Error) -> Error {
        let text = cause.to_string();
        let shortened = io::Error::other(&text[..text.floor_char_boundary(MAX_ERROR_BYTES)]);
        Error::io(action, self.address.as_ref(), shortened)
            .hint("check the address, the bucket and the credentials; the same command goes on where it stopped")
            .caused_by(cause)
    }
}

fn is_bucket_name(name: &str) -> bool {
    let is_allowed =
        |character: char| character.is_ascii_alphanumeric() || "-._".contains(character);
    !name.is_empty() && name.chars().all(is_allowed)
}

/// A client for `bucket`, which takes its endpoint and credentials from the `AWS_` variables.
fn open_s3(bucket: &str) -> object_store::Result<Box<dyn ObjectStore>> {
    let retries = RetryConfig {
        max_retries: 5,
        retry_timeout: Duration::from_secs(60),
        ..RetryConfig::default()
    };
    let builder = AmazonS3Builder::from_env().with_bucket_name(bucket).with_retry(retries);
    // Plain HTTP is allowed only where the user has asked for it, by giving such an endpoint.
    let is_plain_http = [AmazonS3ConfigKey::Endpoint, AmazonS3ConfigKey::S3Endpoint]
        .iter()
        .filter_map(|key| builder.get_config_value(key))
        .any(|endpoint| endpoint.starts_with("http://"));
    let builder = builder.with_config(AmazonS3ConfigKey::Client(ClientConfigKey::Timeout), "10m");
    Ok(Box::new(builder.with_allow_http(is_plain_http).build()?))
}

/// Refuses if AWS's own tools would sign in with a profile, which is not read here.
///
/// The client would otherwise go on to the machine's own role, which is another identity. Keys in the
/// environment come before any profile, here as there.
fn refuse_unread_profile() -> Result<()> {
    let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
    if variable("AWS_ACCESS_KEY_ID").is_some() {
        return Ok(());
    }
    let credentials_file = variable("AWS_SHARED_CREDENTIALS_FILE")
        .map(PathBuf::from)
        .or_else(|| Some(std::env::home_dir()?.join(".aws").join("credentials")));
    let has_default_profile = || {
        let text = credentials_file.and_then(|path| std::fs::read_to_string(path).ok());
        text.is_some_and(|text| text.lines().any(|line| line.trim() == "[default]"))
    };
    let (profile, for_own_role) =
        match variable("AWS_PROFILE").or_else(|| variable("AWS_DEFAULT_PROFILE")) {
            Some(profile) => (profile, "unset AWS_PROFILE"),
            None if variable("AWS_WEB_IDENTITY_TOKEN_FILE").is_none() && has_default_profile() => {
                ("default".to_owned(), "set AWS_SHARED_CREDENTIALS_FILE=/dev/null")
            }
            None => return Ok(()),
        };
    Err(Error::refused(format!("the AWS profile `{}` is in force, and profiles are not read", excerpt(&profile)))
        .hint(format!(
            "set AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_REGION; `aws configure export-credentials --format env` prints the keys. To use this machine's own role, {for_own_role}"
        )))
}

/// Whether a conditional write failed because the object exists, which S3 says with 412.
///
/// `object_store` gives the same error for 409, which only means that another write was under way.
fn is_failed_condition(source: &(dyn std::error::Error + 'static)) -> bool {
    use object_store::Error::{NotModified, Precondition};
    matches!(source.downcast_ref(), Some(Precondition { .. } | NotModified { .. }))
}

impl Objects for Bucket {
    fn list(&self, folder: &str) -> Result<Vec<String>> {
        let folder = self.key(folder);
        let relative = |key: Key| Some(key.prefix_match(&folder)?.collect::<Key>().to_string());
        let names = self
            .store
            .list(Some(&folder))
            .map_ok(|object| relative(object.location).unwrap_or_default());
        self.runtime
            .block_on(names.try_collect())
            .map_err(|cause| self.request_failed("list", cause))
    }

    fn get(&self, name: &str, limit: usize) -> Result<Option<Vec<u8>>> {
        let read = async {
            let mut chunks = self.store.get(&self.key(name)).await?.into_stream();
            let mut bytes = Vec::new();
            while bytes.len() < limit
                && let Some(chunk) = chunks.try_next().await?
            {
                bytes.extend_from_slice(&chunk[..chunk.len().min(limit - bytes.len())]);
            }
            Ok(bytes)
        };
        match self.runtime.block_on(read) {
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            read => read.map(Some).map_err(|cause| self.request_failed("read from", cause)),
        }
    }

    fn create(&self, name: &str, bytes: Vec<u8>) -> Result<bool> {
        let (key, payload) = (self.key(name), PutPayload::from(bytes));
        let mut tries = 1;
        loop {
            let put = self.store.put_opts(&key, payload.clone(), PutMode::Create.into());
            match self.runtime.block_on(put) {
                Err(AlreadyExists { source, .. }) if is_failed_condition(&*source) => {
                    return Ok(false);
                }
                Err(AlreadyExists { .. }) if tries < MAX_WRITE_TRIES => {
                    std::thread::sleep(FIRST_PAUSE * (1 << (tries - 1)));
                    tries += 1;
                }
                Err(AlreadyExists { source, .. }) => {
                    let conflict = io::Error::other(
                        "it kept answering 409, for a conflict with another write",
                    );
                    let error = Error::io("write to", self.address.as_ref(), conflict);
                    tracing::debug!(name, %source, "gave up a write");
                    return Err(error.hint("the same command goes on where it stopped"));
                }
                put => {
                    return put
                        .map(|_| true)
                        .map_err(|cause| self.request_failed("write to", cause));
                }
            }
        }
    }

    fn delete(&self, name: &str) -> Result<()> {
        match self.runtime.block_on(self.store.delete(&self.key(name))) {
            Err(object_store::Error::NotFound { .. }) => Ok(()),
            deleted => deleted.map_err(|cause| self.request_failed("delete from", cause)),
        }
    }
}
