//! The engine has no locale data, and would ignore what these methods are asked for.

use boa_engine::{Context, JsArgs, JsNativeError, JsResult, JsString, JsValue, NativeFunction};
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use super::harden::function;

/// Marks in the order in which English sorts them, all before digits and letters.
const MARKS: &str = " _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$";

pub fn install(context: &mut Context) -> JsResult<()> {
    let constructors = context.intrinsics().constructors();
    let (string, number) = (
        constructors.string().prototype(),
        constructors.number().prototype(),
    );
    string.set(
        JsString::from("localeCompare"),
        function(NativeFunction::from_fn_ptr(compare), context),
        true,
        context,
    )?;
    number.set(
        JsString::from("toLocaleString"),
        function(NativeFunction::from_fn_ptr(spell), context),
        true,
        context,
    )?;
    Ok(())
}

/// English order for Latin text: by letter, then by accent, then lower case first.
fn compare(this: &JsValue, arguments: &[JsValue], context: &mut Context) -> JsResult<JsValue> {
    let [a, b] = [this, arguments.get_or_undefined(0)].map(|side| side.to_string(context));
    let (mut numeric, mut levels) = (false, 3);
    if let Some(options) = arguments.get_or_undefined(2).as_object() {
        numeric = options
            .get(JsString::from("numeric"), context)?
            .to_boolean();
        let sensitivity = options
            .get(JsString::from("sensitivity"), context)?
            .as_string();
        levels = ["base", "accent"]
            .iter()
            .position(|name| sensitivity == Some((*name).into()))
            .map_or(3, |at| at + 1);
    }
    let [a, b] = [a?, b?].map(|side| sort_key(&side.to_std_string_lossy(), numeric));
    Ok((a[..levels].cmp(&b[..levels]) as i32).into())
}

fn sort_key(text: &str, numeric: bool) -> [Vec<u32>; 3] {
    let rank = |c: char| MARKS.find(c).map_or(c as u32 + 100, |at| at as u32);
    let lower: Vec<_> = text.to_lowercase().nfd().collect();
    let bare: Vec<_> = lower
        .iter()
        .copied()
        .filter(|&c| !is_combining_mark(c))
        .collect();
    let mut letters = Vec::new();
    for run in bare.chunk_by(|a, b| numeric && a.is_ascii_digit() && b.is_ascii_digit()) {
        let is_number = numeric && run[0].is_ascii_digit();
        let run = &run[run.iter().take_while(|&&c| is_number && c == '0').count()..];
        // A number with more digits is larger.
        letters.extend(
            [rank('0'), run.len() as u32]
                .into_iter()
                .filter(|_| is_number),
        );
        letters.extend(run.iter().copied().map(rank));
    }
    let accents = lower
        .iter()
        .map(|&c| if is_combining_mark(c) { c as u32 } else { 0 })
        .collect();
    [
        letters,
        accents,
        text.chars().map(|c| c.is_uppercase().into()).collect(),
    ]
}

/// As `en-US` writes a number: groups of three, and at most three decimals.
fn spell(this: &JsValue, arguments: &[JsValue], context: &mut Context) -> JsResult<JsValue> {
    let english = arguments
        .first()
        .is_none_or(|tag| tag.is_undefined() || tag.as_string() == Some("en-US".into()));
    let x = this.to_number(context)?;
    if !english || !arguments.get_or_undefined(1).is_undefined() || !x.is_finite() {
        return Err(JsNativeError::typ()
            .with_message("toLocaleString takes no locale or options here; use toFixed")
            .into());
    }
    let text = format!("{:.3}", x.abs());
    let (whole, fraction) = text.split_at(text.len() - 4);
    let groups: Vec<_> = whole
        .as_bytes()
        .rchunks(3)
        .rev()
        .map(String::from_utf8_lossy)
        .collect();
    let (sign, fraction) = (
        if x < 0.0 { "-" } else { "" },
        fraction.trim_end_matches('0').trim_end_matches('.'),
    );
    Ok(JsString::from(format!("{sign}{}{fraction}", groups.join(",")).as_str()).into())
}
