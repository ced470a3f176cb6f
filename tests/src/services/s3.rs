use futures::TryStreamExt;
use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};

use super::{Services, block_on, unique_name};

/// The objects of one test, under a prefix of their own. Names are relative to it.
#[derive(Debug, Clone)]
pub struct Folder {
    /// `s3://bucket/prefix`
    pub url: String,
    prefix: String,
    store: AmazonS3,
}

impl Services {
    /// The job settings that point `s3://` at this server.
    pub fn s3_settings(&self) -> [(&'static str, &str); 4] {
        [
            ("s3.endpoint", self.get("TEST_S3_ENDPOINT")),
            ("s3.access-key", self.get("TEST_S3_ACCESS_KEY")),
            ("s3.secret-key", self.get("TEST_S3_SECRET_KEY")),
            ("s3.path.style.access", "true"),
        ]
    }

    /// A new, empty folder.
    pub fn folder(&self) -> Folder {
        let (bucket, prefix) = (self.get("TEST_S3_BUCKET"), unique_name());
        let store = AmazonS3Builder::new()
            .with_endpoint(self.get("TEST_S3_ENDPOINT"))
            .with_allow_http(true)
            .with_bucket_name(bucket)
            .with_access_key_id(self.get("TEST_S3_ACCESS_KEY"))
            .with_secret_access_key(self.get("TEST_S3_SECRET_KEY"));
        Folder { url: format!("s3://{bucket}/{prefix}"), prefix, store: store.build().unwrap() }
    }
}

impl Folder {
    /// Writes an object.
    pub fn put(&self, name: &str, bytes: impl Into<Vec<u8>>) {
        block_on(self.store.put(&self.path(name), bytes.into().into())).unwrap();
    }

    /// Reads an object.
    pub fn get(&self, name: &str) -> Vec<u8> {
        let bytes = block_on(async { self.store.get(&self.path(name)).await?.bytes().await });
        bytes.unwrap().into()
    }

    /// Deletes an object.
    pub fn delete(&self, name: &str) {
        block_on(self.store.delete(&self.path(name))).unwrap();
    }

    /// The names of all objects, hidden ones too, in order.
    pub fn list(&self) -> Vec<String> {
        let objects: Vec<_> =
            block_on(self.store.list(Some(&self.path(""))).try_collect()).unwrap();
        let names = objects.iter().map(|object| &object.location.as_ref()[self.prefix.len() + 1..]);
        let mut names: Vec<_> = names.map(str::to_owned).collect();
        names.sort();
        names
    }

    fn path(&self, name: &str) -> Path {
        Path::parse(format!("{}/{name}", self.prefix)).unwrap()
    }
}
