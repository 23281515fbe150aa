//! The form of a reply that can let a request in: an Ed25519 signature in unpadded base64url, a newline, and JSON.

/// What is signed. It has the whole call, and so its nonce, so that a reply serves for no other.
pub fn text(path: &str, call: &[u8], reply: &[u8]) -> Vec<u8> {
    [format!("postern {path} {}\n", call.len()).as_bytes(), call, reply].concat()
}

pub fn join(signature: &str, reply: &[u8]) -> Vec<u8> {
    [signature.as_bytes(), b"\n", reply].concat()
}

/// The signature, and the reply.
pub fn split(body: &[u8]) -> Option<(&[u8], &[u8])> {
    let mut parts = body.splitn(2, |byte| *byte == b'\n');
    parts.next().zip(parts.next())
}
