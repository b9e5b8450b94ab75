//! A tiny HTTP server on loopback, for what a real registry will not do on request: fail.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;

/// The first byte of a TLS handshake.
const TLS: u8 = 0x16;

/// Answers each request, given as its head, with a status and a body. Returns the address.
pub fn serve(mut answer: impl FnMut(&str) -> (u16, Vec<u8>) + Send + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let (status, body) = read_head(&stream).map_or((400, Vec::new()), |head| answer(&head));
            let length = body.len();
            let head = format!(
                "HTTP/1.1 {status} -\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n"
            );
            stream.write_all(&[head.as_bytes(), &body].concat()).ok();
            // Closing with input unread would reset the connection, and lose the answer.
            stream.read_to_end(&mut Vec::new()).ok();
        }
    });
    address
}

fn read_head(stream: &TcpStream) -> Option<String> {
    let mut reader = BufReader::new(stream);
    if *reader.fill_buf().ok()?.first()? == TLS {
        return None;
    }
    let lines = reader.lines().map_while(Result::ok);
    Some(
        lines
            .take_while(|line| !line.is_empty())
            .collect::<Vec<_>>()
            .join("\n"),
    )
}
