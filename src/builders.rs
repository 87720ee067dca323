//! Methods that set one public field of an options struct each.

macro_rules! builders {
    ($($method:ident => $field:ident: $type:ty),+) => {$(
        #[doc = concat!("Sets [`", stringify!($field), "`](Self::", stringify!($field), ").")]
        #[must_use]
        pub fn $method(mut self, $field: $type) -> Self {
            self.$field = $field.into();
            self
        }
    )+};
}

pub(crate) use builders;
