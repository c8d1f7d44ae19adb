//! `sort` and `toSorted`. Boa's use Rust's sort, which panics if a comparator contradicts itself.
//!
//! This one asks what V8's asks: whether a later item belongs before an earlier one. So the two
//! also agree on comparators that never return 0, or that return a boolean.

use std::cmp::Ordering;

use boa_engine::object::builtins::JsArray;
use boa_engine::{Context, JsArgs, JsNativeError, JsObject, JsResult, JsString, JsValue};

use super::times;
use crate::node::sandbox::habits::Habit;
use crate::node::sandbox::js::host::Host;

/// Lists shorter than this are sorted by insertion, as in V8.
const SHORT: usize = 64;

/// Whether the first item, which stands later, belongs before the second.
type Before<'a, T> = dyn FnMut(&T, &T) -> JsResult<bool> + 'a;

pub fn sort(
    this: &JsValue,
    arguments: &[JsValue],
    _: &JsObject,
    context: &mut Context,
) -> JsResult<JsValue> {
    let comparator = comparator(arguments)?;
    let list = this.to_object(context)?;
    let length = length_of(&list, context)?;
    let mut items = Vec::new();
    for at in 0..length {
        let item = list.get(at, context)?;
        if !item.is_undefined() || list.has_property(at, context)? {
            items.push(item);
        }
    }
    let before = items.len() as u64;
    let items = sorted(items, comparator.as_ref(), context)?;
    let after = items.len() as u64;
    for (at, item) in items.into_iter().enumerate() {
        list.set(at, item, true, context)?;
    }
    for hole in after..length {
        list.delete_property_or_throw(hole, context)?;
    }
    if after < before {
        let shorter = length - (before - after);
        list.set(JsString::from("length"), shorter, true, context)?;
    }
    Ok(list.into())
}

pub fn to_sorted(
    this: &JsValue,
    arguments: &[JsValue],
    _: &JsObject,
    context: &mut Context,
) -> JsResult<JsValue> {
    let comparator = comparator(arguments)?;
    let list = this.to_object(context)?;
    let mut items = Vec::new();
    for at in 0..length_of(&list, context)? {
        items.push(list.get(at, context)?);
    }
    let items = sorted(items, comparator.as_ref(), context)?;
    Ok(JsArray::from_iter(items, context).into())
}

fn comparator(arguments: &[JsValue]) -> JsResult<Option<JsObject>> {
    let given = arguments.get_or_undefined(0);
    if given.is_undefined() || given.is_callable() {
        return Ok(given.as_callable());
    }
    let error = JsNativeError::typ().with_message("the comparator must be a function");
    Err(error.into())
}

fn length_of(list: &JsObject, context: &mut Context) -> JsResult<u64> {
    list.get(JsString::from("length"), context)?
        .to_length(context)
}

/// Where nulls are watched, the items that are ordered by one are left out.
fn sorted(
    items: Vec<JsValue>,
    comparator: Option<&JsObject>,
    context: &mut Context,
) -> JsResult<Vec<JsValue>> {
    let (undefined, items): (Vec<_>, Vec<_>) = items.into_iter().partition(JsValue::is_undefined);
    let mut items = match comparator {
        Some(comparator) => by_comparator(items, comparator, context)?,
        None => by_text(items, context)?,
    };
    items.extend(undefined);
    Ok(items)
}

fn by_comparator(
    items: Vec<JsValue>,
    comparator: &JsObject,
    context: &mut Context,
) -> JsResult<Vec<JsValue>> {
    let before: &mut Before<JsValue> = &mut |later, earlier| {
        let pair = [later.clone(), earlier.clone()];
        let order = comparator.call(&JsValue::undefined(), &pair, context)?;
        Ok(order.to_number(context)? < 0.0)
    };
    let met = Host::nulls_met();
    let mut sorted = items.clone();
    merge_sort(&mut sorted, before)?;
    if Host::nulls_met() == met {
        return Ok(sorted);
    }
    Host::with(|host| host.departed.add(Habit::Null));
    let mut present = Vec::new();
    for item in items {
        let met = Host::nulls_met();
        before(&item, &item)?;
        if Host::nulls_met() == met {
            present.push(item);
        }
    }
    merge_sort(&mut present, before)?;
    Ok(present)
}

fn by_text(mut items: Vec<JsValue>, context: &mut Context) -> JsResult<Vec<JsValue>> {
    let watched = Host::watched();
    if watched.has(Habit::Null) && items.iter().any(JsValue::is_null) {
        Host::with(Host::skip_null);
        items.retain(|item| !item.is_null());
    }
    let mut spelled = Vec::new();
    for item in items {
        spelled.push((item.to_string(context)?, item));
    }
    merge_sort(&mut spelled, &mut |(later, _), (earlier, _)| {
        let order = times::order(later, earlier).unwrap_or_else(|| later.cmp(earlier));
        Ok(order == Ordering::Less)
    })?;
    let mut items: Vec<_> = spelled.into_iter().map(|(_, item)| item).collect();
    if watched.has(Habit::TextSort)
        && items.iter().all(JsValue::is_number)
        && !items.is_sorted_by_key(JsValue::as_number)
    {
        Host::with(|host| host.departed.add(Habit::TextSort));
        merge_sort(&mut items, &mut |a, b| Ok(a.as_number() < b.as_number()))?;
    }
    Ok(items)
}

/// A stable sort that ends, and keeps every item, whatever `before` says.
fn merge_sort<T: Clone>(items: &mut [T], before: &mut Before<T>) -> JsResult<()> {
    if items.len() < SHORT {
        return insertion_sort(items, before);
    }
    let middle = items.len() / 2;
    merge_sort(&mut items[..middle], before)?;
    merge_sort(&mut items[middle..], before)?;
    if !before(&items[middle], &items[middle - 1])? {
        return Ok(());
    }
    let first_half = items[..middle].to_vec();
    let mut from = middle;
    let mut to = 0;
    for earlier in first_half {
        while from < items.len() && before(&items[from], &earlier)? {
            items.swap(to, from);
            from += 1;
            to += 1;
        }
        items[to] = earlier;
        to += 1;
    }
    Ok(())
}

/// Takes the run that the list starts with, and inserts the rest by bisection.
fn insertion_sort<T>(items: &mut [T], before: &mut Before<T>) -> JsResult<()> {
    if items.len() < 2 {
        return Ok(());
    }
    let descends = before(&items[1], &items[0])?;
    let mut run = 2;
    while run < items.len() && before(&items[run], &items[run - 1])? == descends {
        run += 1;
    }
    if descends {
        items[..run].reverse();
    }
    for next in run..items.len() {
        let mut low = 0;
        let mut high = next;
        while low < high {
            let middle = usize::midpoint(low, high);
            if before(&items[next], &items[middle])? {
                high = middle;
            } else {
                low = middle + 1;
            }
        }
        items[low..=next].rotate_right(1);
    }
    Ok(())
}
