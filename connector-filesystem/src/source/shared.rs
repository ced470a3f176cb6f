//! Makes shards divide one and the same listing, whenever and wherever each of them starts.

use std::collections::HashSet;
use std::sync::Arc;

use connector_core::shard::{Listable, Listing, Peers};
use connector_core::{Reader, Result, Shard, Start};

use super::{FileSource, Listed, Origin};

/// One shard's part of an agreed listing.
pub(super) struct Share {
    listing: Arc<Listing>,
    shard: Shard,
    /// Whether to warn of files that the listing lacks, as nothing else will read them.
    is_final: bool,
}

impl Share {
    /// Keeps the shard's files. Returns those that aren't as listed, each with what is wrong.
    pub fn narrow(&self, files: &mut Vec<Listed>) -> Vec<(String, &'static str)> {
        let mut unlisted = files.iter().filter(|it| !self.listing.contains_key(it.name()));
        if self.is_final
            && let Some(file) = unlisted.next()
        {
            let others = match unlisted.count() {
                0 => String::new(),
                count => format!(" or {count} other files"),
            };
            let path = &file.path;
            tracing::warn!(
                "no shard reads {path}{others}, which the first shard to start didn't see"
            );
        }
        files.retain(|it| self.shard.owns(it.name()) && self.listing.contains_key(it.name()));
        let resized = files.iter().filter(|it| self.listing[it.name()] != it.version.size());
        let resized = resized.map(|it| (it.name().into(), "has another size than a shard listed"));
        let present: HashSet<_> = files.iter().map(Listed::name).collect();
        let missing = self.listing.keys();
        let missing = missing.filter(|name| self.shard.owns(name) && !present.contains(&***name));
        let why = "was listed for this shard, but is gone, or the shards see different directories";
        missing.map(|name| (name.clone(), why)).chain(resized).collect()
    }
}

impl<O: Origin> FileSource<O> {
    async fn listing(&self, must_find_some: bool) -> Result<Listing> {
        let plan = self.0.clone();
        let files = crate::blocking(move || plan.list(must_find_some)).await?;
        Ok(files.iter().map(|file| (file.name().to_owned(), file.version.size())).collect())
    }

    /// What this shard reads. `None`: the files that it owns among those that it finds.
    pub(super) async fn share(&self, peers: &Peers, start: &Start) -> Result<Option<Share>> {
        let shard = peers.shard();
        if self.0.monitor.is_none() {
            let listing = peers.settle("files", self.listing(true)).await?;
            return Ok(Some(Share { listing: Arc::new(listing), shard, is_final: true }));
        }
        if *start == Start::Fresh {
            // Files may come and go here, so a difference proves nothing.
            let own = self.listing(false).await?;
            let first = peers.agree("first-files", own.clone()).await?;
            if let Some(name) = first.keys().find(|it| shard.owns(it) && !own.contains_key(*it)) {
                tracing::warn!(
                    "the first shard to start saw the file {name}, which is this shard's, but it \
                     isn't here. Rows are lost unless all shards see the same directory"
                );
            }
        }
        Ok(None)
    }
}

#[connector_core::async_trait]
impl<O: Origin> Listable for FileSource<O> {
    async fn list(&self) -> Result<Listing> {
        self.listing(true).await
    }

    async fn read(
        &self,
        listing: Arc<Listing>,
        shard: Shard,
        start: Start,
    ) -> Result<Box<dyn Reader>> {
        self.read_share(Some(Share { listing, shard, is_final: false }), start).await
    }
}
