//! S3 and folders, through `object_store`.

use std::fmt::Display;
use std::io;
use std::path::Path;
use std::time::Duration;

use futures_util::TryStreamExt;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::local::LocalFileSystem;
use object_store::path::Path as Key;
use object_store::{ClientConfigKey, ObjectStore, ObjectStoreExt, PutMode, RetryConfig};
use tokio::runtime::{Builder, Runtime};

use super::objects::Objects;
use crate::error::{Error, Result, excerpt};

/// The most of an error's text that is shown. It can include a whole response.
const MAX_ERROR_BYTES: usize = 600;

/// The objects under one prefix of an S3 bucket, or in one folder.
pub(super) struct Bucket {
    store: Box<dyn ObjectStore>,
    prefix: Key,
    /// Where it is, as the user wrote it.
    address: String,
    /// Runs the requests, since `object_store` is asynchronous and its callers here are not.
    runtime: Runtime,
}

impl Bucket {
    /// Opens a folder, `file://FOLDER` or `s3://BUCKET/PREFIX`. It makes no request yet.
    pub(super) fn open(address: &str, may_create_folder: bool) -> Result<Self> {
        let unusable = |problem: &dyn Display| {
            Error::refused(format!("cannot use {} as a remote: {problem}", excerpt(address)))
                .hint("give a folder, or s3://BUCKET/PREFIX with the AWS_ variables set")
        };
        let (store, prefix) = match address.split_once("://").unwrap_or(("file", address)) {
            ("file", path) => (open_folder(path.as_ref(), may_create_folder)?, ""),
            ("s3", rest) => {
                let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
                if !is_bucket_name(bucket) {
                    return Err(unusable(&"that is no bucket's name"));
                }
                (open_s3(bucket).map_err(|cause| unusable(&cause).caused_by(cause))?, prefix)
            }
            _ => return Err(unusable(&"its scheme is not known")),
        };
        let runtime = Builder::new_multi_thread().worker_threads(2).enable_all().build();
        Ok(Self {
            store,
            prefix: Key::parse(prefix).map_err(|cause| unusable(&cause).caused_by(cause))?,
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
        let likely_causes = if self.address.starts_with("s3://") {
            "the address, the bucket and the credentials"
        } else {
            "the folder's permissions and free space"
        };
        Error::io(action, self.address.as_ref(), shortened)
            .hint(format!("check {likely_causes}; the same command goes on where it stopped"))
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

fn open_folder(path: &Path, may_create: bool) -> Result<Box<dyn ObjectStore>> {
    if may_create && !path.exists() {
        std::fs::create_dir_all(path).map_err(|cause| Error::io("create", path, cause))?;
    }
    if !path.is_dir() {
        return Err(Error::refused(format!("there is no folder {}", path.display())));
    }
    let store = LocalFileSystem::new_with_prefix(path)
        .map_err(|cause| Error::io("open", path, cause.into()))?;
    Ok(Box::new(store.with_fsync(true)))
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
        let key = self.key(name);
        match self.runtime.block_on(self.store.put_opts(&key, bytes.into(), PutMode::Create.into()))
        {
            Err(object_store::Error::AlreadyExists { .. }) => Ok(false),
            put => put.map(|_| true).map_err(|cause| self.request_failed("write to", cause)),
        }
    }

    fn delete(&self, name: &str) -> Result<()> {
        match self.runtime.block_on(self.store.delete(&self.key(name))) {
            Err(object_store::Error::NotFound { .. }) => Ok(()),
            deleted => deleted.map_err(|cause| self.request_failed("delete from", cause)),
        }
    }
}
