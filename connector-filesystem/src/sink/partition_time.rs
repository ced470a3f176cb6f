//! The time that a partition's directories spell.

use connector_core::jiff::fmt::strtime;
use connector_core::text::{Moment, days_from_civil, excerpt};
use connector_core::{Error, Options, Result, Zone};

use crate::options::{TIME_FORMATTER, TIME_PATTERN, TRIGGER, WATERMARK_ZONE};
use crate::partition::Partitioning;

pub(super) struct PartitionTime {
    partitioning: Partitioning,
    /// The pattern: text, each piece but the last followed by the partition key with this number.
    pieces: Vec<(String, Option<usize>)>,
    /// In the language of `strftime`.
    format: Option<String>,
    zone: Zone,
}

impl PartitionTime {
    pub fn new(options: &Options, partitioning: &Partitioning) -> Result<Self> {
        let keys = &partitioning.keys;
        let needs_keys = || options.error(TRIGGER.key(), "needs PARTITIONED BY to find a time");
        let first = format!("${}", keys.first().ok_or_else(needs_keys)?.name);
        let pattern = options.get_optional(&TIME_PATTERN)?.unwrap_or(first);
        let (mut pieces, mut rest) = (Vec::new(), pattern.as_str());
        while let Some((text, after)) = rest.split_once('$') {
            let named = (0..keys.len()).filter(|key| after.starts_with(&keys[*key].name));
            let key = named.max_by_key(|key| keys[*key].name.len()).ok_or_else(|| {
                options
                    .error(TIME_PATTERN.key(), format!("names no partition column at `${after}`"))
            })?;
            pieces.push((text.to_owned(), Some(key)));
            rest = &after[keys[key].name.len()..];
        }
        pieces.push((rest.to_owned(), None));
        let format = options.get_optional(&TIME_FORMATTER)?.map(|java| to_strftime(&java));
        Ok(Self {
            partitioning: partitioning.clone(),
            pieces,
            format: format.transpose().map_err(|why| options.error(TIME_FORMATTER.key(), why))?,
            zone: options.get(&WATERMARK_ZONE)?,
        })
    }

    /// The watermark that the partition's time is, in milliseconds since 1970.
    pub fn millis(&self, partition: &str) -> Result<i64> {
        let mut spelt = String::new();
        for (text, key) in &self.pieces {
            spelt.push_str(text);
            if let Some(key) = key {
                let value = self.partitioning.value(&self.partitioning.keys[*key], partition)?;
                spelt.push_str(value.as_deref().unwrap_or("NULL"));
            }
        }
        let fields = match &self.format {
            Some(format) => by_format(format, &spelt),
            None => by_default(&spelt),
        };
        let moment = fields.and_then(to_moment);
        let unknown = || Error::data(format!("{} isn't a time", excerpt(spelt.as_bytes())));
        Ok(self.zone.to_instant(moment.ok_or_else(unknown)?).millis())
    }
}

/// Year, month, day, hour, minute and second.
type Fields = [u32; 6];

fn by_default(text: &str) -> Option<Fields> {
    let whole_seconds = text.split('.').next()?;
    let mut fields = [0, 1, 1, 0, 0, 0];
    for (place, number) in whole_seconds.split(['-', ' ', 'T', ':']).enumerate() {
        *fields.get_mut(place)? = number.parse().ok()?;
    }
    Some(fields)
}

fn by_format(format: &str, text: &str) -> Option<Fields> {
    let time = strtime::parse(format, text).ok()?;
    let or = |field: Option<i8>, default| field.map_or(default, |field| field as u32);
    let (year, month, day) = (time.year()? as u32, or(time.month(), 1), or(time.day(), 1));
    Some([year, month, day, or(time.hour(), 0), or(time.minute(), 0), or(time.second(), 0)])
}

fn to_moment([year, month, day, hour, minute, second]: Fields) -> Option<Moment> {
    let days = days_from_civil(year.try_into().ok()?, month, day).ok()?;
    let seconds =
        (hour < 24 && minute < 60 && second < 60).then(|| hour * 3600 + minute * 60 + second)?;
    Some(Moment::from_date_and_time(days, 0).plus_seconds(seconds.into()))
}

fn to_strftime(java: &str) -> Result<String, String> {
    let mut format = String::new();
    for (place, text) in java.split('\'').enumerate() {
        let (quoted, letters) = (place % 2 == 1, text.chars().collect::<Vec<_>>());
        for run in letters.chunk_by(|a, b| a == b) {
            match (run[0], run.len()) {
                (c, length) if quoted || !c.is_ascii_alphabetic() => {
                    format += &c.to_string().replace('%', "%%").repeat(length);
                }
                ('y' | 'u', 2) => format += "%y",
                ('y' | 'u', _) => format += "%Y",
                ('M', ..=2) => format += "%m",
                ('d', ..=2) => format += "%d",
                ('H', ..=2) => format += "%H",
                ('m', ..=2) => format += "%M",
                ('s', ..=2) => format += "%S",
                ('S', _) => format += "%f",
                _ => {
                    let run = String::from_iter(run);
                    return Err(format!(
                        "may use y, M, d, H, m, s and S as numbers, but not {run}"
                    ));
                }
            }
        }
    }
    Ok(format)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_read_by_default_and_by_java_patterns() {
        let by_java = |java, text| by_format(&to_strftime(java).unwrap(), text);
        assert_eq!(by_default("2024-3-5"), Some([2024, 3, 5, 0, 0, 0]));
        assert_eq!(by_default("2024-03-05 7:08:09.5"), Some([2024, 3, 5, 7, 8, 9]));
        assert_eq!(by_java("yyyyMMddHH", "2024030507"), Some([2024, 3, 5, 7, 0, 0]));
        assert_eq!(by_java("yyyy-MM-dd'T'HH", "2024-03-05T23"), Some([2024, 3, 5, 23, 0, 0]));
        assert_eq!(by_default("20240305").and_then(to_moment), None);
        assert!(to_strftime("yyyy-MMM").is_err());
    }
}
