//! Runs a server that fails as a test tells it to.

/// Answers each request, given as its head, with a status and a body. Returns the address.
pub fn serve(mut answer: impl FnMut(&str) -> (u16, Vec<u8>) + Send + 'static) -> String {
    let serving = kitbag_harness::web::serve(move |_, head| {
        let (status, body) = answer(head.trim_end());
        (status, String::new(), body)
    });
    serving.unwrap()
}
