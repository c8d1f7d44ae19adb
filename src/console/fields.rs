//! The fields of a form or of an address, read as the values that they stand for.

use std::collections::BTreeMap;
use std::str::FromStr;

use chrono::{DateTime, NaiveDate, NaiveTime};
use libp2p::PeerId;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize};

use crate::base::error::{Error, Result};
use crate::base::keys::parse_peer;

#[derive(Serialize, Deserialize)]
#[serde(transparent)]
pub struct Fields(BTreeMap<String, String>);

impl Fields {
    /// A field that was not sent is empty.
    pub fn text(&self, name: &str) -> &str {
        self.0.get(name).map_or("", |text| text.trim())
    }

    /// Which of a page's forms this is.
    pub fn action(&self) -> &str {
        self.text("do")
    }

    pub fn given(&self, name: &str) -> Option<String> {
        self.has(name).then(|| self.text(name).into())
    }

    pub fn has(&self, name: &str) -> bool {
        !self.text(name).is_empty()
    }

    pub fn number<T: FromStr>(&self, name: &str) -> Result<Option<T>> {
        let number = self.given(name).map(|text| text.parse()).transpose();
        number.map_err(|_| Error::usage(format!("{:?} is no fit number here", self.text(name))))
    }

    pub fn peer(&self, name: &str) -> Result<Option<PeerId>> {
        let peer = self.given(name).map(|text| parse_peer(&text)).transpose();
        peer.map_err(|error| Error::usage(error.to_string()))
    }

    /// The start of a day in UTC, in Unix milliseconds.
    pub fn day(&self, name: &str) -> Result<Option<u64>> {
        let Some(text) = self.given(name) else {
            return Ok(None);
        };
        let start = text
            .parse::<NaiveDate>()
            .map(|day| day.and_time(NaiveTime::MIN).and_utc().timestamp_millis())
            .map_err(|_| Error::usage("write a date as year-month-day, such as 2027-06-30"))?;
        Ok(Some(start.try_into().unwrap_or(0)))
    }
}

pub fn no_such_action() -> Error {
    Error::usage("this page has no such form")
}

/// The address of a page, from any other. Empty fields are left out.
pub fn link(page: &str, fields: &[(&str, &str)]) -> String {
    let mut address = format!("./{page}");
    let mut separator = '?';
    for (name, value) in fields.iter().filter(|(_, value)| !value.is_empty()) {
        let value = utf8_percent_encode(value, NON_ALPHANUMERIC);
        address += &format!("{separator}{name}={value}");
        separator = '&';
    }
    address
}

/// A time to the minute, such as `2027-06-30 17:00 UTC`.
pub fn minute_text(unix_millis: u64) -> String {
    let time = DateTime::from_timestamp_millis(unix_millis.try_into().unwrap_or(i64::MAX));
    time.map_or(unix_millis.to_string(), |time| {
        time.format("%Y-%m-%d %H:%M UTC").to_string()
    })
}
