//! How a value that the code works with becomes a stored one, and back.

use std::collections::BTreeMap;

use prost_types::Timestamp;
use reach_proto::{
    ids::{AttemptId, ConnectionId, Epoch, RouterId},
    internal,
    time::Micros,
    usage::Amounts,
    v1,
};

/// The stored form of a `Live` value.
pub trait StoredForm<Live>: Sized {
    /// What is to be stored.
    fn from_live(live: &Live) -> Self;

    /// What was stored.
    fn into_live(self) -> Live;

    /// The bytes of a stored message.
    fn bytes_of(live: &Live) -> Vec<u8>
    where
        Self: prost::Message,
    {
        Self::from_live(live).encode_to_vec()
    }
}

/// Converts a struct field by field. Every field of the live one must be listed, as stored or as left out.
#[macro_export]
macro_rules! stored_as {
    ($live:path => $stored:path { $($field:ident),* $(,)? } $(without { $($left_out:ident),* })?) => {
        impl $crate::StoredForm<$live> for $stored {
            fn from_live(live: &$live) -> Self {
                Self { $($field: $crate::StoredForm::from_live(&live.$field),)* }
            }

            fn into_live(self) -> $live {
                $live {
                    $($field: $crate::StoredForm::into_live(self.$field),)*
                    $($($left_out: Default::default(),)*)?
                }
            }
        }
    };
}

/// Implements [`StoredForm`] from the two directions of a conversion.
macro_rules! convert {
    ($($live:ty),* => $stored:ty, $from_live:expr, $into_live:expr) => {$(
        impl StoredForm<$live> for $stored {
            fn from_live(live: &$live) -> Self {
                let from_live: fn(&$live) -> Self = $from_live;
                from_live(live)
            }

            fn into_live(self) -> $live {
                let into_live: fn(Self) -> $live = $into_live;
                into_live(self)
            }
        }
    )*};
}

macro_rules! stored_unchanged {
    ($($type:ty),*) => {$(
        convert!($type => $type, Clone::clone, |stored| stored);
    )*};
}

stored_unchanged!(bool, u8, i32, i64, u64, f64, String, Timestamp, BTreeMap<String, String>);
convert!(Micros => i64, |at| at.0, Micros);
convert!(Amounts => String, Amounts::text, |text| Amounts::stored(&text));
convert!(Epoch => i64, |epoch| epoch.0, Epoch);
convert!(ConnectionId => i64, |connection| connection.0, ConnectionId);
convert!(AttemptId, RouterId => String, |id| id.to_string(), Into::into);
convert!(
    v1::CallState, v1::Delivery, v1::Priority, v1::StopReason, internal::Presence => i32,
    |value| (*value).into(),
    |number| number.try_into().unwrap_or_default()
);

impl<Live, Stored: StoredForm<Live>> StoredForm<Option<Live>> for Option<Stored> {
    fn from_live(live: &Option<Live>) -> Self {
        live.as_ref().map(Stored::from_live)
    }

    fn into_live(self) -> Option<Live> {
        self.map(Stored::into_live)
    }
}

impl<Live, Stored: StoredForm<Live>> StoredForm<Box<Live>> for Stored {
    fn from_live(live: &Box<Live>) -> Self {
        <Stored as StoredForm<Live>>::from_live(live)
    }

    fn into_live(self) -> Box<Live> {
        Box::new(<Stored as StoredForm<Live>>::into_live(self))
    }
}

impl<Live, Stored: StoredForm<Live>> StoredForm<Vec<Live>> for Vec<Stored> {
    fn from_live(live: &Vec<Live>) -> Self {
        live.iter().map(Stored::from_live).collect()
    }

    fn into_live(self) -> Vec<Live> {
        self.into_iter().map(Stored::into_live).collect()
    }
}
