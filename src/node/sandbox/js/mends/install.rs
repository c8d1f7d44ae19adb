//! Puts the mends in place, before the built-ins are frozen.

use boa_engine::object::FunctionObjectBuilder;
use boa_engine::{Context, JsNativeError, JsObject, JsResult, JsString, JsValue};
use boa_engine::{NativeFunction, Source};

use super::conversions::{self, Mend};
use super::{collation, digits, operators, sort};
use crate::node::sandbox::js::host;

/// The functions of `Math` that take numbers, but for `min` and `max`.
const MATH: &str = "abs acos acosh asin asinh atan atan2 atanh cbrt ceil cos cosh exp expm1 floor \
    fround hypot log log10 log1p log2 round sign sin sinh sqrt tan tanh trunc";

/// Replaces built-ins, and gives the object whose functions rewritten logic calls.
pub fn install(context: &mut Context) -> JsResult<JsObject> {
    let global = context.global_object();
    let math = context.intrinsics().objects().math();
    let constructors = context.intrinsics().constructors();
    let number = constructors.number().prototype();
    let string = constructors.string().prototype();
    let array = constructors.array().prototype();
    let mends: [(&JsObject, &str, Mend); 12] = [
        (&global, "isNaN", conversions::on_numbers),
        (&global, "isFinite", conversions::on_numbers),
        (&global, "parseFloat", conversions::parse_float),
        (&math, "min", conversions::extreme),
        (&math, "max", conversions::extreme),
        (&math, "pow", conversions::pow),
        (&number, "toExponential", digits::to_exponential),
        (&number, "toPrecision", digits::to_precision),
        (&number, "toLocaleString", digits::to_locale_string),
        (&string, "localeCompare", collation::locale_compare),
        (&array, "sort", sort::sort),
        (&array, "toSorted", sort::to_sorted),
    ];
    for (owner, name, mend) in mends {
        replace(owner, name, mend, context)?;
    }
    for name in MATH.split_whitespace() {
        replace(&math, name, conversions::on_numbers, context)?;
    }
    replace_number(context)?;

    let helpers = operators::helpers(context);
    let unsupported = NativeFunction::from_fn_ptr(|_, _, _| Err(host::unsupported_locale()));
    let arguments = [
        helpers.clone().into(),
        host::function(unsupported, context).into(),
    ];
    let prelude = context.eval(Source::from_bytes(include_str!("prelude.js")))?;
    let prelude = prelude.as_callable().ok_or_else(JsNativeError::typ)?;
    prelude.call(&JsValue::undefined(), &arguments, context)?;
    Ok(helpers)
}

fn replace(owner: &JsObject, name: &str, mend: Mend, context: &mut Context) -> JsResult<()> {
    let name = JsString::from(name);
    let original = owner.get(name.clone(), context)?.to_object(context)?;
    let length = original.get(JsString::from("length"), context)?;
    let length = length.to_length(context)? as usize;
    let native = NativeFunction::from_copy_closure_with_captures(mend, original);
    let function = FunctionObjectBuilder::new(context.realm(), native)
        .name(name.clone())
        .length(length)
        .build();
    owner.set(name, function, true, context)?;
    Ok(())
}

/// `Number` is a constructor too, and has members of its own.
fn replace_number(context: &mut Context) -> JsResult<()> {
    let standard = context.intrinsics().constructors().number();
    let original = standard.constructor();
    let prototype = standard.prototype();
    let native =
        NativeFunction::from_copy_closure_with_captures(conversions::number, original.clone());
    let number: JsObject = FunctionObjectBuilder::new(context.realm(), native)
        .constructor(true)
        .build()
        .into();
    for key in original.own_property_keys(context)? {
        let property = original.borrow().properties().get(&key);
        if let Some(property) = property {
            number.define_property_or_throw(key, property, context)?;
        }
    }
    let global = context.global_object();
    let parse_float = global.get(JsString::from("parseFloat"), context)?;
    number.set(JsString::from("parseFloat"), parse_float, true, context)?;
    prototype.set(JsString::from("constructor"), number.clone(), true, context)?;
    global.set(JsString::from("Number"), number, true, context)?;
    Ok(())
}
