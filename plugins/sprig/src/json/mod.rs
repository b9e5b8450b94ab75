//! JSON as Go's `encoding/json` reads and writes it.

mod read;
mod write;

use kitbag_gotmpl::Param::{Any, String};
use kitbag_gotmpl::{Function, Result, Value};

pub use read::decode;
use write::{Style, encode_as};
pub use write::{encode, number};

#[rustfmt::skip]
pub(crate) static FUNCTIONS: &[Function] = &[
    Function::new("fromJson", &[String], |_, a| Ok(decode(a[0].as_str()?).unwrap_or_default())),
    Function::new("mustFromJson", &[String], |_, a| decode(a[0].as_str()?)),
    Function::new("toJson", &[Any], |_, a| or_empty(encode(&a[0]))),
    Function::new("mustToJson", &[Any], |_, a| Ok(encode(&a[0])?.into())),
    Function::new("toPrettyJson", &[Any], |_, a| or_empty(encode_as(&a[0], Style::Pretty))),
    Function::new("mustToPrettyJson", &[Any], |_, a| Ok(encode_as(&a[0], Style::Pretty)?.into())),
    Function::new("toRawJson", &[Any], |_, a| Ok(encode_as(&a[0], Style::Raw)?.into())),
    Function::new("mustToRawJson", &[Any], |_, a| Ok(encode_as(&a[0], Style::Raw)?.into())),
];

fn or_empty(json: Result<Vec<u8>>) -> Result<Value> {
    Ok(json.unwrap_or_default().into())
}
