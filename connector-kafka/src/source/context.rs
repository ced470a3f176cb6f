//! What the rejects file keeps of a message beside its value, and the way back.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use connector_core::source::{Place, Record, to_state};
use connector_core::{Error, Result, State};
use rdkafka::Timestamp;
use serde::{Deserialize, Serialize};

use super::decode::Decoding;
use super::messages::{Details, Messages};

#[derive(Serialize, Deserialize)]
struct Context {
    #[serde(skip_serializing_if = "Option::is_none")]
    key_base64: Option<String>,
    /// Kept only if the table has a column for one of them.
    #[serde(skip_serializing_if = "Option::is_none")]
    details: Option<SavedDetails>,
    /// Names and values in turn.
    #[serde(skip_serializing_if = "Option::is_none")]
    headers_base64: Option<Vec<Option<String>>>,
}

#[derive(Serialize, Deserialize)]
struct SavedDetails {
    timestamp: Option<i64>,
    log_append_time: bool,
    leader_epoch: i32,
}

pub fn of(messages: &Messages, number: usize, decoding: &Decoding) -> State {
    let encoded = |bytes: Option<&[u8]>| bytes.map(|bytes| BASE64_STANDARD.encode(bytes));
    let details = messages.details.get(number);
    let headers = details.filter(|_| decoding.needs_headers).map(|it| it.headers.clone());
    let context = Context {
        key_base64: encoded(messages.keys.get(number)),
        details: details.map(|it| SavedDetails {
            timestamp: it.timestamp.to_millis(),
            log_append_time: matches!(it.timestamp, Timestamp::LogAppendTime(_)),
            leader_epoch: it.leader_epoch,
        }),
        headers_base64: headers
            .map(|all| all.map(|at| encoded(messages.headers.get(at))).collect()),
    };
    to_state(&context).unwrap_or_default()
}

pub fn restore(record: &Record, decoding: &Arc<Decoding>) -> Result<Messages> {
    let Place::Offset(partition, offset) = &record.place else {
        return Err(Error::data("it isn't a Kafka message"));
    };
    let context = Context::deserialize(&record.context).map_err(Error::data)?;
    if decoding.needs_details && context.details.is_none()
        || decoding.needs_headers && context.headers_base64.is_none()
    {
        return Err(Error::data("the metadata that the table now reads wasn't kept"));
    }
    let decoded = |text: Option<String>| {
        text.map(|it| BASE64_STANDARD.decode(it)).transpose().map_err(Error::data)
    };

    let mut messages = Messages::new(partition, decoding);
    messages.offsets.push(*offset);
    messages.values.push(record.bytes.as_deref());
    messages.keys.push(decoded(context.key_base64)?.as_deref());
    for header in context.headers_base64.unwrap_or_default() {
        messages.headers.push(decoded(header)?.as_deref());
    }
    messages.details.extend(context.details.map(|it| Details {
        timestamp: match it.timestamp {
            Some(millis) if it.log_append_time => Timestamp::LogAppendTime(millis),
            millis => millis.map_or(Timestamp::NotAvailable, Timestamp::CreateTime),
        },
        leader_epoch: it.leader_epoch,
        headers: 0..messages.headers.spans.len(),
    }));
    Ok(messages)
}
