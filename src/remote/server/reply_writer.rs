//! Writes the server's replies to the client.

use std::io::{BufWriter, Write};
use std::sync::{Arc, Mutex};

use crate::remote::framing::{NonBlockingPipe, write_frame};
use crate::remote::protocol::message::Reply;
use crate::sync::lock;

/// A writer that threads share. After one write has failed, it discards all later replies.
#[derive(Clone)]
pub struct ReplyWriter(Arc<Mutex<Option<BufWriter<NonBlockingPipe>>>>);

impl ReplyWriter {
    pub fn new(pipe: NonBlockingPipe) -> Self {
        ReplyWriter(Arc::new(Mutex::new(Some(BufWriter::new(pipe)))))
    }

    pub fn send_reply(&self, reply: &Reply) {
        self.send_with_payload(reply, &[]);
    }

    pub fn send_with_payload(&self, reply: &Reply, payload: &[u8]) {
        let mut guard = lock(&self.0);
        let Some(writer) = guard.as_mut() else { return };
        if write_frame(writer, reply, payload.len() as u64, payload).is_err()
            || writer.flush().is_err()
        {
            // `into_parts` discards the buffer, which dropping the `BufWriter` would try to flush.
            drop(guard.take().map(BufWriter::into_parts));
        }
    }
}
