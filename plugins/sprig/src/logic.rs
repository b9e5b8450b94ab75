//! Defaults, tests of emptiness and of type, and `fail`.

use kitbag_gotmpl::Param::{Any, Bool, String};
use kitbag_gotmpl::{Context, Error, Function, Result, Value};

#[rustfmt::skip]
pub(crate) static FUNCTIONS: &[Function] = &[
    Function::variadic("default", &[Any], Any, |_, a| Ok(a.get(1).filter(|v| v.is_true()).unwrap_or(&a[0]).clone())),
    Function::variadic("coalesce", &[], Any, |_, a| Ok(a.iter().find(|v| v.is_true()).cloned().unwrap_or_default())),
    Function::variadic("all", &[], Any, |_, a| Ok(a.iter().all(Value::is_true).into())),
    Function::variadic("any", &[], Any, |_, a| Ok(a.iter().any(Value::is_true).into())),
    Function::new("empty", &[Any], |_, a| Ok((!a[0].is_true()).into())),
    Function::new("ternary", &[Any, Any, Bool], |_, a| Ok(a[usize::from(!a[2].is_true())].clone())),
    Function::new("typeOf", &[Any], |_, a| Ok(a[0].type_of().name.into())),
    Function::new("typeIs", &[String, Any], |_, a| is(&a[0], a[1].type_of().name)),
    Function::new("typeIsLike", &[String, Any], type_is_like),
    Function::new("kindOf", &[Any], |_, a| Ok(a[0].type_of().kind.name().into())),
    Function::new("kindIs", &[String, Any], |_, a| is(&a[0], a[1].type_of().kind.name())),
    Function::new("deepEqual", &[Any, Any], |_, a| Ok(a[0].deep_equal(&a[1])?.into())),
    Function::new("deepCopy", &[Any], deep_copy),
    Function::new("mustDeepCopy", &[Any], deep_copy),
    Function::new("fail", &[String], |_, a| Err(Error::raised(a[0].as_str()?))),
    Function::new("hello", &[], |_, _| Ok("Hello!".into())),
    // As in Helm without `--enable-dns`.
    Function::new("getHostByName", &[String], |_, _| Ok("".into())),
];

fn is(wanted: &Value, name: &str) -> Result<Value> {
    Ok((**wanted.as_str()? == *name.as_bytes()).into())
}

fn type_is_like(_: &Context, args: &[Value]) -> Result<Value> {
    let (wanted, name) = (args[0].as_text()?, args[1].type_of().name);
    Ok((wanted == name || name.strip_prefix('*') == Some(&wanted)).into())
}

fn deep_copy(_: &Context, args: &[Value]) -> Result<Value> {
    if args[0].is_nil() {
        return Err(Error::new("cannot copy nil"));
    }
    args[0].deep_copy()
}
