//! The Go type of `.Values` and of `.` itself, whose methods a few charts call.

use kitbag_gotmpl::{Element, Error, Function, Kind, Param, Type, types};

use crate::{encode, values};

pub static VALUES: Type = Type::new("common.Values", Kind::Map)
    .of(Element::Any)
    .with_methods(&[
        Function::new("AsMap", &[], |_, args| {
            Ok(args[0].as_map()?.convert(&types::MAP).into())
        }),
        Function::new("YAML", &[], |_, args| {
            Ok(encode::yaml::through_json(&args[0])?.into())
        }),
        Function::new("Table", &[Param::String], |_, args| {
            let path = args[1].as_text()?;
            let table = values::table(args[0].as_map()?, &path);
            let table = table.ok_or_else(|| Error::new(format_args!("{path:?} is not a table")))?;
            Ok(table.convert(&VALUES).into())
        }),
        Function::new("PathValue", &[Param::String], |_, args| {
            let path = args[1].as_text()?;
            let value = values::leaf(args[0].as_map()?, &path);
            value.ok_or_else(|| Error::new(format_args!("{path:?} is not a value")))
        }),
    ]);
