//! The values here are encoded and judged by the crate `parquet-variant`.

use std::collections::{BTreeMap, HashMap};

use arrow_array::LargeBinaryArray;
use arrow_buffer::NullBuffer;
use chrono::{DateTime, NaiveTime};
use iceberg::spec::NestedField;
use parquet_variant::{
    Variant, VariantBuilder, VariantDecimal4, VariantDecimal8, VariantDecimal16,
};
use serde_json::json;

use super::*;
use crate::runtime::error::ErrorKind;
use crate::spec::shredding::{DecimalWidth, TYPED_VALUE, VALUE, VariantType};

/// A variant's metadata and its value.
type Encoded = (Vec<u8>, Vec<u8>);

fn column(shredding: &Shredding) -> Column {
    let field = json!({"id": 1, "name": "v", "type": "variant", "required": false});
    let field: NestedField = serde_json::from_value(field).unwrap();
    let shreddings = HashMap::from([(1, shredding.clone())]);
    let column = Column::of(&field).unwrap();
    column.stored_as(&HashMap::new(), &shreddings).unwrap()
}

fn unshredded(rows: &[Option<Encoded>]) -> StructArray {
    let filled = Vec::from_iter(rows.iter().map(|row| row.clone().unwrap_or_default()));
    let metadata = LargeBinaryArray::from_iter_values(filled.iter().map(|row| &row.0));
    let value = LargeBinaryArray::from_iter_values(filled.iter().map(|row| &row.1));
    let parts = column(&Shredding::None).children.into_iter();
    StructArray::new(
        parts.map(|part| part.field).collect(),
        vec![Arc::new(metadata), Arc::new(value)],
        Some(NullBuffer::from_iter(rows.iter().map(Option::is_some))),
    )
}

fn convert(array: &StructArray, from: &Shredding, to: &Shredding) -> Result<StructArray> {
    let column = column(to);
    let rebuilt = rebuild(&column, to, from, array)?;
    assert_eq!(rebuilt.data_type(), column.field.data_type());
    Ok(rebuilt.as_struct().clone())
}

/// Each row as text that shows every type in it.
fn shown(array: &StructArray) -> Vec<Option<String>> {
    let part = |at: usize, row: usize| array.column(at).as_binary::<i64>().value(row);
    let show = |row| {
        format!(
            "{:?}",
            Variant::try_new(part(0, row), part(1, row)).unwrap()
        )
    };
    let rows = 0..array.len();
    rows.map(|row| array.is_valid(row).then(|| show(row)))
        .collect()
}

fn object(fields: &[(&str, Shredding)]) -> Shredding {
    let named = fields
        .iter()
        .map(|(name, it)| (name.to_string(), it.clone()));
    Shredding::Object(BTreeMap::from_iter(named))
}

fn encoded_object(fields: &[(&str, Variant<'_, '_>)]) -> Encoded {
    let mut builder = VariantBuilder::new();
    let mut object = builder.new_object();
    for (name, value) in fields {
        object.insert(name, value.clone());
    }
    object.finish();
    builder.finish()
}

/// A value of each type, with that type.
fn primitives() -> Vec<(VariantType, Variant<'static, 'static>)> {
    use VariantType as T;
    use arrow_schema::TimeUnit::{Microsecond, Nanosecond};
    let decimal = |width, scale| T::Decimal {
        width,
        precision: 3,
        scale,
    };
    let timestamp = |unit, is_utc| T::Timestamp { unit, is_utc };
    let time = DateTime::from_timestamp_micros(-1_000_001).unwrap();
    vec![
        (T::Boolean, Variant::BooleanTrue),
        (T::Int8, Variant::Int8(1)),
        (T::Int16, Variant::Int16(1)),
        (T::Int32, Variant::Int32(1)),
        (T::Int64, Variant::Int64(1)),
        (T::Float, Variant::Float(-0.0)),
        (T::Double, Variant::Double(1.0)),
        (
            decimal(DecimalWidth::Four, 1),
            VariantDecimal4::try_new(-15, 1).unwrap().into(),
        ),
        (
            decimal(DecimalWidth::Four, 2),
            VariantDecimal4::try_new(150, 2).unwrap().into(),
        ),
        (
            decimal(DecimalWidth::Eight, 1),
            VariantDecimal8::try_new(15, 1).unwrap().into(),
        ),
        (
            decimal(DecimalWidth::Sixteen, 1),
            VariantDecimal16::try_new(999, 1).unwrap().into(),
        ),
        (T::Date, Variant::Date(time.date_naive())),
        (
            T::Time,
            Variant::Time(NaiveTime::from_hms_micro_opt(23, 59, 59, 999_999).unwrap()),
        ),
        (timestamp(Microsecond, true), Variant::TimestampMicros(time)),
        (timestamp(Nanosecond, true), Variant::TimestampNanos(time)),
        (
            timestamp(Microsecond, false),
            Variant::TimestampNtzMicros(time.naive_utc()),
        ),
        (
            timestamp(Nanosecond, false),
            Variant::TimestampNtzNanos(time.naive_utc()),
        ),
        (T::Binary, Variant::Binary(b"1")),
        (T::String, Variant::from("1")),
        (T::Uuid, Variant::Uuid(uuid::Uuid::from_u128(1))),
    ]
}

#[test]
fn a_typed_column_takes_only_values_of_exactly_its_type() {
    let too_long = VariantDecimal16::try_new(1000, 1).unwrap().into();
    let mut values = Vec::from_iter(primitives().into_iter().map(|(_, value)| value));
    values.extend([Variant::Null, too_long]);
    let encode = |value| Some(VariantBuilder::new().with_value(value).finish());
    let rows = Vec::from_iter(values.into_iter().map(encode).chain([None]));
    let original = unshredded(&rows);

    for (own_row, (of_type, _)) in primitives().into_iter().enumerate() {
        let shredding = Shredding::Primitive(of_type);
        let shredded = convert(&original, &Shredding::None, &shredding).unwrap();

        let typed = shredded.column_by_name(TYPED_VALUE).unwrap();
        let typed_rows = Vec::from_iter((0..typed.len()).filter(|&row| typed.is_valid(row)));
        assert_eq!(typed_rows, [own_row], "{of_type:?}");
        assert!(shredded.column_by_name(VALUE).unwrap().is_null(own_row));
        let back = convert(&shredded, &shredding, &Shredding::None).unwrap();
        assert_eq!(shown(&back), shown(&original), "{of_type:?}");
    }
}

#[test]
fn nested_values_pass_unchanged_from_any_shredding_to_any_other() {
    let int8 = Shredding::Primitive(VariantType::Int8);
    let of_objects = Shredding::Array(object(&[("a", int8.clone())]).into());
    let shreddings = [
        Shredding::None,
        int8.clone(),
        Shredding::Array(int8.clone().into()),
        of_objects.clone(),
        object(&[("a", int8.clone()), ("never", Shredding::None)]),
        object(&[("a", object(&[("a", int8)])), ("b", of_objects)]),
    ];

    let inner = encoded_object(&[("b", Variant::Null), ("a", Variant::Int8(1))]);
    let inner = Variant::new(&inner.0, &inner.1);
    let mut builder = VariantBuilder::new();
    let elements = [inner.clone(), Variant::Null, Variant::Int8(2)];
    let mut list = builder.new_list();
    list.extend(elements);
    list.finish();
    let array = builder.finish();
    let mut builder = VariantBuilder::new();
    builder.new_list().finish();
    let rows = [
        None,
        Some(builder.finish()),
        Some(encoded_object(&[])),
        Some(encoded_object(&[("a", Variant::Null)])),
        Some(encoded_object(&[
            ("b", Variant::new(&array.0, &array.1)),
            ("a", inner),
        ])),
        Some(array),
    ];
    let original = unshredded(&rows);

    for first in &shreddings {
        for second in &shreddings {
            let once = convert(&original, &Shredding::None, first).unwrap();
            let twice = convert(&once.slice(1, 5), first, second).unwrap();
            let back = convert(&twice, second, &Shredding::None).unwrap();

            assert_eq!(shown(&back), shown(&original)[1..], "{first:?} {second:?}");
        }
    }
}

#[test]
fn a_value_that_is_stored_twice_is_refused() {
    let int8 = Shredding::Primitive(VariantType::Int8);
    let primitive = VariantBuilder::new().with_value(1i8).finish();
    let in_object = encoded_object(&[("a", Variant::Int8(1))]);

    for (row, shredding) in [
        (primitive, int8.clone()),
        (in_object, object(&[("a", int8)])),
    ] {
        let original = unshredded(&[Some(row)]);
        let shredded = convert(&original, &Shredding::None, &shredding).unwrap();
        let (fields, mut parts, nulls) = shredded.into_parts();
        parts[1] = original.column(1).clone();
        let twice = StructArray::new(fields, parts, nulls);

        let error = convert(&twice, &shredding, &Shredding::None).unwrap_err();

        assert_eq!(error.kind(), ErrorKind::Unsupported);
    }
}

#[test]
fn an_object_that_java_would_order_otherwise_is_not_encoded_again() {
    let shredding = object(&[("a", Shredding::None)]);
    let with_names = |one, other| {
        let row = encoded_object(&[(one, Variant::Null), (other, Variant::Null)]);
        convert(&unshredded(&[Some(row)]), &Shredding::None, &shredding)
    };

    assert!(with_names("\u{1f600}", "é").is_ok());
    let error = with_names("\u{1f600}", "\u{ff21}").unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unsupported);
}

#[test]
fn objects_and_arrays_of_any_size_are_encoded_again() {
    let long_text = "x".repeat(300);
    for count in [255, 256, 70_000] {
        let names = Vec::from_iter((0..count).map(|number| number.to_string()));
        let mut fields = Vec::from_iter(names.iter().map(|it| (it.as_str(), Variant::Int8(1))));
        fields[0].1 = Variant::from(long_text.as_str());
        let mut builder = VariantBuilder::new();
        let mut list = builder.new_list();
        list.extend(fields.iter().map(|(_, value)| value.clone()));
        list.finish();
        let original = unshredded(&[Some(encoded_object(&fields)), Some(builder.finish())]);

        let text = Shredding::Primitive(VariantType::String);
        for shredding in [
            object(&[("0", text.clone())]),
            Shredding::Array(text.into()),
        ] {
            let shredded = convert(&original, &Shredding::None, &shredding).unwrap();
            let back = convert(&shredded, &shredding, &Shredding::None).unwrap();

            assert!(shown(&back) == shown(&original), "{count} {shredding:?}");
        }
    }
}

#[test]
fn a_date_that_no_calendar_has_is_kept() {
    let last_date = vec![encoding::type_id::DATE << 2, 0xff, 0xff, 0xff, 0x7f];
    let original = unshredded(&[Some((vec![1, 0, 0], last_date))]);
    let shredding = Shredding::Primitive(VariantType::Date);

    let shredded = convert(&original, &Shredding::None, &shredding).unwrap();
    let back = convert(&shredded, &shredding, &Shredding::None).unwrap();

    assert!(shredded.column(2).is_valid(0));
    assert_eq!(back, original);
}

#[test]
fn a_value_that_is_cut_short_is_an_error_and_no_damage_is_a_panic() {
    let inner = encoded_object(&[("a", Variant::Int64(1)), ("b", "text".into())]);
    let inner = Variant::new(&inner.0, &inner.1);
    let (metadata, value) = encoded_object(&[("a", inner), ("b", Variant::Null)]);
    let shredding = object(&[(
        "a",
        object(&[("a", Shredding::Primitive(VariantType::Int64))]),
    )]);
    let shred = |metadata: &[u8], value: &[u8]| {
        let row = unshredded(&[Some((metadata.to_vec(), value.to_vec()))]);
        convert(&row, &Shredding::None, &shredding)
    };

    for length in 0..value.len() {
        let error = shred(&metadata, &value[..length]).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Corrupt);
    }
    let both = [metadata.as_slice(), &value].concat();
    for at in 0..both.len() {
        for byte in 0..=u8::MAX {
            let mut damaged = both.clone();
            damaged[at] = byte;
            let (metadata, value) = damaged.split_at(metadata.len());
            if let Ok(shredded) = shred(metadata, value) {
                assert_eq!(shredded.len(), 1);
            }
        }
    }
}
