//! Numbers as text. Boa rounds a tie to the even digit, where JavaScript rounds it up, and it
//! loses the digits of a tiny number.

use boa_engine::{Context, JsArgs, JsNativeError, JsObject, JsResult, JsString, JsValue};

use super::collation::check_locale;
use crate::node::sandbox::js::host::unsupported_locale;

/// No double has more significant digits.
const EXACT_DIGITS: usize = 767;

/// The size of a number: `digits`, with the first in the place of 10 to the `exponent`.
struct Decimal {
    digits: Vec<u8>,
    exponent: i32,
}

pub fn to_exponential(
    this: &JsValue,
    arguments: &[JsValue],
    original: &JsObject,
    context: &mut Context,
) -> JsResult<JsValue> {
    let Some((x, after_the_first)) = request(this, arguments, 0, context)? else {
        return original.call(this, arguments, context);
    };
    let decimal = Decimal::exact(x).rounded(after_the_first + 1);
    Ok(signed(x < 0.0, &decimal.scientific()))
}

pub fn to_precision(
    this: &JsValue,
    arguments: &[JsValue],
    original: &JsObject,
    context: &mut Context,
) -> JsResult<JsValue> {
    let Some((x, precision)) = request(this, arguments, 1, context)? else {
        return original.call(this, arguments, context);
    };
    let decimal = Decimal::exact(x).rounded(precision);
    if !(-6..precision).contains(&decimal.exponent) {
        return Ok(signed(x < 0.0, &decimal.scientific()));
    }
    let fraction = decimal.fraction(precision - 1 - decimal.exponent);
    Ok(signed(x < 0.0, &with_point(&decimal.whole(), &fraction)))
}

/// As `en-US` writes a number: in groups of three, with at most three decimals unless told.
pub fn to_locale_string(
    this: &JsValue,
    arguments: &[JsValue],
    _: &JsObject,
    context: &mut Context,
) -> JsResult<JsValue> {
    check_locale(arguments.get_or_undefined(0))?;
    let (fewest, most) = decimals(arguments.get_or_undefined(1), context)?;
    let x = this.to_number(context)?;
    if x.is_nan() {
        return Ok(signed(false, "NaN"));
    }
    if x.is_infinite() {
        return Ok(signed(x < 0.0, "∞"));
    }
    // Unlike the other methods, this one starts from the shortest digits.
    let shortest = Decimal::read(&format!("{:e}", x.abs()));
    let kept = shortest.exponent + 1 + most;
    let decimal = shortest.rounded(kept);
    let whole = decimal.whole();
    let groups = whole.as_bytes().rchunks(3).rev();
    let groups: Vec<_> = groups.map(String::from_utf8_lossy).collect();
    let mut fraction = decimal.fraction(most);
    while fraction.len() > fewest as usize && fraction.ends_with('0') {
        fraction.pop();
    }
    let text = with_point(&groups.join(","), &fraction);
    Ok(signed(x.is_sign_negative(), &text))
}

/// The fewest and the most decimals that the options of `toLocaleString` ask for.
fn decimals(options: &JsValue, context: &mut Context) -> JsResult<(i32, i32)> {
    let mut fewest = 0;
    let mut most = None;
    if let Some(options) = options.as_object() {
        for key in options.own_property_keys(context)? {
            let count = options.get(key.clone(), context)?.to_number(context)?;
            match key.to_string().as_str() {
                _ if !(0.0..=20.0).contains(&count) => return Err(unsupported_locale()),
                "minimumFractionDigits" => fewest = count as i32,
                "maximumFractionDigits" => most = Some(count as i32),
                _ => return Err(unsupported_locale()),
            }
        }
    }
    let most = most.unwrap_or(fewest.max(3));
    if most < fewest {
        let error = JsNativeError::range().with_message("maximumFractionDigits is too small");
        return Err(error.into());
    }
    Ok((fewest, most))
}

/// A finite number and a valid count of digits. Boa's own method deals rightly with all else.
fn request(
    this: &JsValue,
    arguments: &[JsValue],
    fewest: i32,
    context: &mut Context,
) -> JsResult<Option<(f64, i32)>> {
    let count = arguments.get_or_undefined(0);
    if count.is_undefined() {
        return Ok(None);
    }
    let x = this.to_number(context)?;
    let count = count.to_number(context)? as i32;
    Ok((x.is_finite() && (fewest..=100).contains(&count)).then_some((x, count)))
}

fn signed(negative: bool, text: &str) -> JsValue {
    let sign = if negative { "-" } else { "" };
    JsString::from(format!("{sign}{text}").as_str()).into()
}

fn with_point(whole: &str, fraction: &str) -> String {
    if fraction.is_empty() {
        whole.into()
    } else {
        format!("{whole}.{fraction}")
    }
}

impl Decimal {
    fn exact(x: f64) -> Self {
        Self::read(&format!("{:.EXACT_DIGITS$e}", x.abs()))
    }

    /// From Rust's `{:e}`.
    fn read(text: &str) -> Self {
        let (digits, exponent) = text.split_once('e').unwrap_or((text, "0"));
        Self {
            digits: digits.bytes().filter(u8::is_ascii_digit).collect(),
            exponent: exponent.parse().unwrap_or(0),
        }
    }

    /// With `count` digits, and a half rounded up.
    fn rounded(mut self, count: i32) -> Self {
        let Ok(count) = usize::try_from(count) else {
            self.digits.clear();
            return self;
        };
        let goes_up = self.digits.get(count).is_some_and(|&next| next >= b'5');
        self.digits.resize(count, b'0');
        if !goes_up {
            return self;
        }
        for digit in self.digits.iter_mut().rev() {
            if *digit < b'9' {
                *digit += 1;
                return self;
            }
            *digit = b'0';
        }
        self.digits.insert(0, b'1');
        self.digits.truncate(count.max(1));
        self.exponent += 1;
        self
    }

    /// The digit in the place of 10 to the `place`.
    fn digit(&self, place: i32) -> char {
        let at = usize::try_from(self.exponent - place).ok();
        char::from(*at.and_then(|at| self.digits.get(at)).unwrap_or(&b'0'))
    }

    fn whole(&self) -> String {
        let places = (0..=self.exponent.max(0)).rev();
        places.map(|place| self.digit(place)).collect()
    }

    fn fraction(&self, decimals: i32) -> String {
        (1..=decimals).map(|place| self.digit(-place)).collect()
    }

    fn scientific(&self) -> String {
        let digits = String::from_utf8_lossy(&self.digits);
        let (first, rest) = digits.split_at(1);
        format!("{}e{:+}", with_point(first, rest), self.exponent)
    }
}
