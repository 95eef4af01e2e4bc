//! The free blocks of a cache: best fit, split and merge.

use std::collections::{BTreeMap, BTreeSet};

use scull_platform::Result;

use super::size::Tier;
use super::source::Segment;
use crate::order::Stamps;

/// A piece of a segment.
pub(crate) struct Block {
    pub(crate) address: u64,
    pub(super) bytes: usize,
    /// The address of its segment.
    segment: u64,
    tier: Tier,
    /// Work that may still touch it.
    pub(crate) stamps: Stamps,
}

impl Block {
    fn end(&self) -> u64 {
        self.address + self.bytes as u64
    }

    fn size_key(&self) -> (Tier, usize, u64) {
        (self.tier, self.bytes, self.address)
    }

    /// Appends the block that follows it.
    fn absorb(&mut self, next: Self) {
        self.bytes += next.bytes;
        self.stamps.merge(next.stamps);
    }
}

#[derive(Default)]
pub(super) struct Arena {
    segments: BTreeMap<u64, Segment>,
    by_address: BTreeMap<u64, Block>,
    by_size: BTreeSet<(Tier, usize, u64)>,
}

impl Arena {
    /// Takes in a new segment, and returns its first `bytes`.
    pub(super) fn add_segment(&mut self, segment: Segment, tier: Tier, bytes: usize) -> Block {
        let Segment { address, bytes: whole, .. } = segment;
        self.segments.insert(address, segment);
        let stamps = Stamps::default();
        self.split(Block { address, bytes: whole, segment: address, tier, stamps }, bytes)
    }

    /// Cuts `bytes` from the smallest free block that `accept` likes.
    pub(super) fn take(
        &mut self,
        tier: Tier,
        bytes: usize,
        mut accept: impl FnMut(&Stamps) -> Result<bool>,
    ) -> Result<Option<Block>> {
        let mut found = None;
        for &(_, _, address) in self.by_size.range((tier, bytes, 0)..=(tier, usize::MAX, u64::MAX))
        {
            if accept(&self.by_address[&address].stamps)? {
                found = Some(address);
                break;
            }
        }
        Ok(found.and_then(|address| self.remove(address)).map(|block| self.split(block, bytes)))
    }

    pub(super) fn free_bytes(&self, tier: Tier) -> usize {
        let blocks = self.by_size.range((tier, 0, 0)..=(tier, usize::MAX, u64::MAX));
        blocks.map(|&(_, bytes, _)| bytes).sum()
    }

    pub(super) fn put(&mut self, mut block: Block) {
        let segment = block.segment;
        let previous = self.by_address.range(segment..block.address).next_back();
        let previous =
            previous.filter(|(_, free)| free.end() == block.address).map(|(&address, _)| address);
        if let Some(mut previous) = previous.and_then(|address| self.remove(address)) {
            previous.absorb(block);
            block = previous;
        }
        if self.by_address.get(&block.end()).is_some_and(|next| next.segment == segment)
            && let Some(next) = self.remove(block.end())
        {
            block.absorb(next);
        }
        self.insert(block);
    }

    /// Takes out, as one block, the smallest wholly free segment that `accept` likes.
    pub(super) fn take_segment(
        &mut self,
        mut accept: impl FnMut(&Stamps) -> Result<bool>,
    ) -> Result<Option<Block>> {
        let mut found = None;
        for &(_, bytes, address) in &self.by_size {
            let is_whole =
                self.segments.get(&address).is_some_and(|segment| segment.bytes == bytes);
            if is_whole && accept(&self.by_address[&address].stamps)? {
                found = Some(address);
                break;
            }
        }
        Ok(found.and_then(|address| self.remove(address)))
    }

    /// Forgets the segment of a block from [`take_segment`](Self::take_segment).
    pub(super) fn forget_segment(&mut self, whole: Block) -> Option<Segment> {
        self.segments.remove(&whole.segment)
    }

    fn split(&mut self, mut block: Block, bytes: usize) -> Block {
        if block.bytes > bytes {
            let (address, stamps) = (block.address + bytes as u64, block.stamps.clone());
            self.insert(Block { address, bytes: block.bytes - bytes, stamps, ..block });
            block.bytes = bytes;
        }
        block
    }

    fn insert(&mut self, block: Block) {
        self.by_size.insert(block.size_key());
        self.by_address.insert(block.address, block);
    }

    fn remove(&mut self, address: u64) -> Option<Block> {
        let block = self.by_address.remove(&address)?;
        self.by_size.remove(&block.size_key());
        Some(block)
    }
}
