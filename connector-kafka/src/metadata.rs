//! What `METADATA` columns can hold.

use connector_core::{DataType, Field, MetadataKey};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Metadata {
    Topic,
    Partition,
    Offset,
    Timestamp,
    TimestampType,
    LeaderEpoch,
    Headers,
    HeaderList,
}

impl Metadata {
    pub const ALL: [Self; 8] = [
        Self::Topic,
        Self::Partition,
        Self::Offset,
        Self::Timestamp,
        Self::TimestampType,
        Self::LeaderEpoch,
        Self::Headers,
        Self::HeaderList,
    ];

    pub fn of(field: &Field) -> Option<Self> {
        let key = field.metadata.as_deref()?;
        Self::ALL.into_iter().find(|metadata| metadata.describe().key == key)
    }

    pub fn describe(self) -> MetadataKey {
        use DataType as T;
        let header = || T::Row(vec![Field::new("key", T::STRING), Field::new("value", T::BYTES)]);
        let (key, data_type, writable, description) = match self {
            Self::Topic => ("topic", T::STRING, true, "The message's topic."),
            Self::Partition => ("partition", T::Int, false, "Its partition."),
            Self::Offset => ("offset", T::BigInt, false, "Its offset in that partition."),
            Self::Timestamp => ("timestamp", T::TimestampLtz(3), true, "Its timestamp."),
            Self::TimestampType => (
                "timestamp-type",
                T::STRING,
                false,
                "`CreateTime`, `LogAppendTime` or `NoTimestampType`.",
            ),
            Self::LeaderEpoch => ("leader-epoch", T::Int, false, "The leader's epoch, if known."),
            Self::Headers => (
                "headers",
                T::Map(T::STRING.into(), T::BYTES.into()),
                true,
                "Its headers. Of two with one name, the last is read.",
            ),
            Self::HeaderList => {
                ("header-list", T::Array(header().into()), true, "All of its headers, in order.")
            }
        };
        MetadataKey { key, data_type, writable, description }
    }
}
