//! S3 and folders, through `object_store`.

use std::io;
use std::path::Path;
use std::time::Duration;

use futures_util::TryStreamExt;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::local::LocalFileSystem;
use object_store::path::Path as Key;
use object_store::{ClientConfigKey, ObjectStore, ObjectStoreExt, PutMode, RetryConfig};
use tokio::runtime::{Builder, Runtime};

use super::Objects;
use crate::error::{Error, Result, excerpt};

pub(super) struct Bucket {
    store: Box<dyn ObjectStore>,
    prefix: Key,
    place: String,
    runtime: Runtime,
}

fn s3(bucket: &str) -> object_store::Result<Box<dyn ObjectStore>> {
    let retries =
        RetryConfig { max_retries: 5, retry_timeout: Duration::from_secs(60), ..<_>::default() };
    let builder = AmazonS3Builder::from_env().with_bucket_name(bucket).with_retry(retries);
    // Whoever wrote an `http://` endpoint means it.
    let endpoints = [AmazonS3ConfigKey::Endpoint, AmazonS3ConfigKey::S3Endpoint];
    let is_plain = endpoints
        .iter()
        .filter_map(|key| builder.get_config_value(key))
        .any(|it| it.starts_with("http://"));
    let builder = builder.with_config(AmazonS3ConfigKey::Client(ClientConfigKey::Timeout), "10m");
    Ok(Box::new(builder.with_allow_http(is_plain).build()?))
}

fn folder(path: &Path, may_create: bool) -> Result<Box<dyn ObjectStore>> {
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

impl Bucket {
    pub(super) fn open(place: &str, may_create: bool) -> Result<Self> {
        let wrong = |cause: &dyn std::fmt::Display| {
            Error::refused(format!("cannot use {} as a remote: {cause}", excerpt(place)))
                .hint("give a folder, or s3://BUCKET/PREFIX with the AWS_ variables set")
        };
        let (store, prefix) = match place.split_once("://") {
            None => (folder(place.as_ref(), may_create)?, ""),
            Some(("file", path)) => (folder(path.as_ref(), may_create)?, ""),
            Some(("s3", rest)) => {
                let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
                let is_name = |it: char| it.is_ascii_alphanumeric() || "-._".contains(it);
                if bucket.is_empty() || !bucket.chars().all(is_name) {
                    return Err(wrong(&"that is no bucket's name"));
                }
                (s3(bucket).map_err(|cause| wrong(&cause))?, prefix)
            }
            Some(_) => return Err(wrong(&"its scheme is not known")),
        };
        let runtime = Builder::new_multi_thread().worker_threads(2).enable_all().build();
        Ok(Self {
            store,
            prefix: Key::parse(prefix).map_err(|cause| wrong(&cause))?,
            place: place.to_owned(),
            runtime: runtime.map_err(|cause| Error::io("start", "threads".as_ref(), cause))?,
        })
    }

    fn key(&self, name: &str) -> Key {
        self.prefix.parts().chain(name.split('/').map(Into::into)).collect()
    }

    fn failed(&self, action: &str, cause: &object_store::Error) -> Error {
        let text = cause.to_string();
        let cause = io::Error::other(&text[..text.floor_char_boundary(600)]);
        let suspects = match self.place.starts_with("s3://") {
            true => "the address, the bucket and the credentials",
            false => "the folder's permissions and free space",
        };
        Error::io(action, self.place.as_ref(), cause)
            .hint(format!("check {suspects}; the same command goes on where it stopped"))
    }
}

impl Objects for Bucket {
    fn list(&self, folder: &str) -> Result<Vec<String>> {
        let folder = self.key(folder);
        let below = |key: Key| Some(key.prefix_match(&folder)?.collect::<Key>().to_string());
        let names = self
            .store
            .list(Some(&folder))
            .map_ok(|object| below(object.location).unwrap_or_default());
        self.runtime.block_on(names.try_collect()).map_err(|cause| self.failed("list", &cause))
    }

    fn get(&self, name: &str, limit: usize) -> Result<Option<Vec<u8>>> {
        let read = async {
            let (mut chunks, mut bytes) =
                (self.store.get(&self.key(name)).await?.into_stream(), Vec::new());
            while bytes.len() < limit
                && let Some(chunk) = chunks.try_next().await?
            {
                bytes.extend_from_slice(&chunk[..chunk.len().min(limit - bytes.len())]);
            }
            Ok(bytes)
        };
        match self.runtime.block_on(read) {
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            read => read.map(Some).map_err(|cause| self.failed("read from", &cause)),
        }
    }

    fn create(&self, name: &str, bytes: Vec<u8>) -> Result<bool> {
        let key = self.key(name);
        match self.runtime.block_on(self.store.put_opts(&key, bytes.into(), PutMode::Create.into()))
        {
            Err(object_store::Error::AlreadyExists { .. }) => Ok(false),
            put => put.map(|_| true).map_err(|cause| self.failed("write to", &cause)),
        }
    }

    fn delete(&self, name: &str) -> Result<()> {
        match self.runtime.block_on(self.store.delete(&self.key(name))) {
            Err(object_store::Error::NotFound { .. }) => Ok(()),
            deleted => deleted.map_err(|cause| self.failed("delete from", &cause)),
        }
    }
}
