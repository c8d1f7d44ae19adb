//! Frames on a stream: a request is a session id, a length and a body; a response is a length and
//! a body.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use libp2p::{StreamProtocol, request_response};
use tokio::sync::Semaphore;

use super::service::{Frame, Service};

const MAX_REQUEST_BYTES: u64 = 11 << 20;
/// Only an allowed agent knows a session id, so a stranger's request never takes more memory than
/// this.
const MAX_OPEN_REQUEST_BYTES: u64 = 4096;
const MAX_RESPONSE_BYTES: u64 = 16 << 20;
/// The large requests that a node holds at once, from strangers and from named agents. Others wait
/// their turn.
const STRANGERS_ROOM_BYTES: usize = 64 << 20;
const NAMED_ROOM_BYTES: usize = 256 << 20;
const UPLOAD_TIME: Duration = Duration::from_secs(120);

#[derive(Clone)]
pub struct Codec {
    service: Option<Arc<dyn Service>>,
    strangers_room: Arc<Semaphore>,
    named_room: Arc<Semaphore>,
    response_limit: u64,
}

impl Codec {
    pub fn new(service: Option<Arc<dyn Service>>) -> Self {
        Self {
            service,
            strangers_room: Semaphore::new(STRANGERS_ROOM_BYTES).into(),
            named_room: Semaphore::new(NAMED_ROOM_BYTES).into(),
            response_limit: MAX_RESPONSE_BYTES,
        }
    }

    /// For a protocol with no sessions, whose responses are small too.
    pub fn small(response_limit: u64) -> Self {
        Self {
            response_limit,
            ..Self::new(None)
        }
    }

    async fn read_frame(&self, io: &mut (impl AsyncRead + Unpin)) -> io::Result<Frame> {
        let mut frame = Frame {
            session: [0; 16],
            body: None,
            _room: None,
        };
        io.read_exact(&mut frame.session).await?;
        let length = read_length(io, MAX_REQUEST_BYTES).await?;
        if length > MAX_OPEN_REQUEST_BYTES {
            let Some(room) = self.room_for(&frame.session) else {
                futures::io::copy(io.take(length), &mut futures::io::sink()).await?;
                return Ok(frame);
            };
            frame._room = room.acquire_many_owned(length as u32).await.ok();
        }
        frame.body = Some(read_body(io, length).await?);
        Ok(frame)
    }

    /// Where a large request of `session` waits for memory, if there is such a session.
    fn room_for(&self, session: &[u8; 16]) -> Option<Arc<Semaphore>> {
        let named = self.service.as_ref()?.knows(session)?;
        let room = if named {
            &self.named_room
        } else {
            &self.strangers_room
        };
        Some(Arc::clone(room))
    }
}

impl request_response::Codec for Codec {
    type Protocol = StreamProtocol;
    type Request = Frame;
    type Response = Vec<u8>;

    async fn read_request<T: AsyncRead + Unpin + Send>(
        &mut self,
        _: &StreamProtocol,
        io: &mut T,
    ) -> io::Result<Frame> {
        tokio::time::timeout(UPLOAD_TIME, self.read_frame(io)).await?
    }

    async fn read_response<T: AsyncRead + Unpin + Send>(
        &mut self,
        _: &StreamProtocol,
        io: &mut T,
    ) -> io::Result<Vec<u8>> {
        let length = read_length(io, self.response_limit).await?;
        read_body(io, length).await
    }

    async fn write_request<T: AsyncWrite + Unpin + Send>(
        &mut self,
        _: &StreamProtocol,
        io: &mut T,
        frame: Frame,
    ) -> io::Result<()> {
        write(io, &frame.session, &frame.body.unwrap_or_default()).await
    }

    async fn write_response<T: AsyncWrite + Unpin + Send>(
        &mut self,
        _: &StreamProtocol,
        io: &mut T,
        body: Vec<u8>,
    ) -> io::Result<()> {
        write(io, &[], &body).await
    }
}

async fn read_length(io: &mut (impl AsyncRead + Unpin), limit: u64) -> io::Result<u64> {
    let mut length = [0; 4];
    io.read_exact(&mut length).await?;
    let length = u64::from(u32::from_be_bytes(length));
    if length > limit {
        let message = format!("a message is over the limit of {limit} bytes");
        return Err(io::Error::other(message));
    }
    Ok(length)
}

/// Memory grows with the bytes that arrive, not with the length that was claimed.
async fn read_body(io: &mut (impl AsyncRead + Unpin), length: u64) -> io::Result<Vec<u8>> {
    let mut body = Vec::with_capacity(length.min(16 << 10) as usize);
    if io.take(length).read_to_end(&mut body).await? as u64 == length {
        Ok(body)
    } else {
        Err(io::ErrorKind::UnexpectedEof.into())
    }
}

async fn write(io: &mut (impl AsyncWrite + Unpin), head: &[u8], body: &[u8]) -> io::Result<()> {
    let length = u32::try_from(body.len()).map_err(io::Error::other)?;
    io.write_all(&[head, &length.to_be_bytes(), body].concat())
        .await
}
