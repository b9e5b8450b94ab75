//! Lets gix's blocking thread use async I/O, and stops the thread when its task is dropped.
//!
//! The thread waits for the network only through the bridge, so it ends as soon as the task is dropped.

use std::cell::Cell;
use std::io::{self, BufRead, Read};

use bytes::{Buf, Bytes};
use futures::stream::{LocalBoxStream, Stream, StreamExt, TryStreamExt};
use gix_transport::packetline::read::Error as ErrLine;
use kitbag_types::Size;
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use super::Error;
use crate::error::Cause;
use crate::text::one_line;

pub struct Bridge {
    runtime: Handle,
    abandoned: CancellationToken,
    /// The size limit of the current response, and the bytes received so far.
    answer: Cell<(Size, u64)>,
    /// Why reading or writing failed. gix passes on only errors of its own types.
    failure: Cell<Option<Cause>>,
}

impl Bridge {
    pub fn new(abandoned: CancellationToken) -> Self {
        Self {
            runtime: Handle::current(),
            abandoned,
            answer: Cell::new((Size(0), 0)),
            failure: Cell::default(),
        }
    }

    pub fn wait<T>(&self, work: impl Future<Output = Result<T, Cause>>) -> Result<T, Cause> {
        self.check()?;
        let outcome = (self.runtime).block_on(self.abandoned.run_until_cancelled(work));
        outcome.unwrap_or_else(|| Err(abandoned()))
    }

    /// Fails if the task was dropped. Long computations call this between their steps.
    pub fn check(&self) -> Result<(), Cause> {
        let is_wanted = !self.abandoned.is_cancelled();
        is_wanted.then_some(()).ok_or_else(abandoned)
    }

    /// Starts to count a new response.
    pub fn expect_at_most(&self, limit: Size) {
        self.answer.set((limit, 0));
        self.failure.take();
    }

    /// Keeps the cause for [`Self::explain`], and returns an error to hand to gix in its place.
    pub fn fail(&self, cause: impl Into<Cause>) -> io::Error {
        self.failure.set(Some(cause.into()));
        io::Error::other("the transfer failed")
    }

    /// The cause that [`Self::fail`] stored, or else `fallback`.
    pub fn failure_or(&self, fallback: impl Into<Cause>) -> Cause {
        self.failure.take().unwrap_or_else(|| fallback.into())
    }

    pub fn explain(&self, error: impl std::error::Error + Send + Sync + 'static) -> Cause {
        let error = gix_error::Error::from_error(error);
        self.failure_or(match error.downcast_any_ref::<ErrLine>() {
            Some(line) => Error::Refused(one_line(&line.to_string())),
            None => Error::Protocol(one_line(&error.probable_cause().to_string())),
        })
    }

    fn count(&self, chunk: Bytes) -> Result<Bytes, Cause> {
        let (limit, before) = self.answer.get();
        let received = before + chunk.len() as u64;
        self.answer.set((limit, received));
        if received > limit.0 {
            return Err(Error::LongAnswer(limit).into());
        }
        Ok(chunk)
    }
}

fn abandoned() -> Cause {
    io::Error::other("the fetch was abandoned").into()
}

/// What a server sends, as a blocking reader.
pub struct BlockingReader<'t> {
    bridge: &'t Bridge,
    chunks: LocalBoxStream<'t, Result<Bytes, Cause>>,
    chunk: Bytes,
}

impl<'t> BlockingReader<'t> {
    pub fn new(bridge: &'t Bridge, chunks: impl Stream<Item = Result<Bytes, Cause>> + 't) -> Self {
        let counted = chunks.map(move |chunk| bridge.count(chunk?));
        Self {
            bridge,
            chunks: counted.fuse().boxed_local(),
            chunk: Bytes::new(),
        }
    }
}

impl BufRead for BlockingReader<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while self.chunk.is_empty() {
            match self.bridge.wait(self.chunks.try_next()) {
                Ok(Some(chunk)) => self.chunk = chunk,
                Ok(None) => break,
                Err(cause) => return Err(self.bridge.fail(cause)),
            }
        }
        Ok(&self.chunk)
    }

    fn consume(&mut self, count: usize) {
        self.chunk.advance(count);
    }
}

impl Read for BlockingReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(buffer)?;
        self.consume(count);
        Ok(count)
    }
}
