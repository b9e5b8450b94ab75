//! Runs a small HTTP server on loopback, for answers that a real registry cannot be made to give.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;

use anyhow::Result;

/// Every TLS handshake starts with this byte.
const TLS: u8 = 0x16;

/// An answer is a status code, header lines that each end in CRLF, and a body.
pub type Answer = (u16, String, Vec<u8>);

/// Calls `answer` with the server's address and each request's head. Returns the address.
pub fn serve(mut answer: impl FnMut(&str, &str) -> Answer + Send + 'static) -> Result<String> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let address = listener.local_addr()?.to_string();
    let own = address.clone();
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let (status, headers, body) = match read_head(&stream) {
                Some(head) => answer(&own, &head),
                None => (400, String::new(), Vec::new()),
            };
            let length = body.len();
            let head = format!(
                "HTTP/1.1 {status} -\r\n{headers}Content-Length: {length}\r\nConnection: close\r\n\r\n"
            );
            stream.write_all(&[head.as_bytes(), &body].concat()).ok();
            // Closing with input unread would reset the connection, and lose the answer.
            thread::spawn(move || stream.read_to_end(&mut Vec::new()));
        }
    });
    Ok(address)
}

fn read_head(stream: &TcpStream) -> Option<String> {
    let mut reader = BufReader::new(stream);
    if *reader.fill_buf().ok()?.first()? == TLS {
        return None;
    }
    let lines = reader.lines().map_while(Result::ok);
    let head = lines.take_while(|line| !line.is_empty());
    Some(head.map(|line| line + "\n").collect())
}
