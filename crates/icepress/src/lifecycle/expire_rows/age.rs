//! Judges how old a file's rows are, by its manifest entry alone.

use iceberg::spec::{PrimitiveType, Transform};

use super::rule::Rule;
use crate::data::deletes::RowCutoff;
use crate::expr::filter::{Comparison, Filter, Test};
use crate::spec::config::TableConfig;
use crate::spec::manifest::{DataFile, ManifestFile};
use crate::spec::transform::apply_to_one;
use crate::spec::value::{Scalar, Value};
#[cfg(test)]
use crate::testing::planted_bugs::Bug;

/// A timestamp's upper bound that falls between the Unix epoch and this time proves nothing. Files
/// that were imported with times in milliseconds or microseconds can have bounds in that unit, and
/// any time up to the year 9999 then seems to be in the years 1970 to 1978.
const SUSPECT_UNTIL_MS: i64 = 284_000_000_000;

/// What a file's entry shows of its rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Age {
    /// Every row is before the cutoff.
    Old,
    /// A row is before the cutoff by more than the lateness, and others may be in date or null.
    Straddles,
    /// No row is before the cutoff by more than the lateness.
    NotDue,
    /// A row may be, and the file has no bound to show it.
    Unproven,
}

/// The conditions by which files are judged against one cutoff.
pub(super) struct AgeJudge {
    pub cutoff: RowCutoff,
    of_type: PrimitiveType,
    is_old: Filter,
    is_late: Filter,
    /// The condition of the rows that stay.
    stays: Filter,
}

impl AgeJudge {
    pub(super) fn new(rule: &Rule, cutoff: RowCutoff) -> Self {
        let on_column = |test| Filter::Test {
            field_id: cutoff.field_id,
            of_type: rule.of_type.clone(),
            test,
        };
        let compare = |comparison, cutoff| on_column(Test::Compare(comparison, encoded(cutoff)));

        let mut stays = vec![compare(Comparison::AtLeast, cutoff)];
        if !rule.is_required {
            stays.push(on_column(Test::IsNull));
        }
        #[cfg(test)]
        if Bug::RetentionIgnoresNulls.is_planted() {
            stays.truncate(1);
        }

        let late_cutoff = cutoff.at(cutoff.time_ms.saturating_sub(rule.lateness_ms));
        Self {
            cutoff,
            of_type: rule.of_type.clone(),
            is_old: compare(Comparison::Below, cutoff),
            is_late: compare(Comparison::Below, late_cutoff),
            stays: Filter::Any(stays),
        }
    }

    pub(super) fn age_of(&self, table: &TableConfig, file: &DataFile) -> Age {
        if !self.is_old.may_match(table, file) {
            return Age::NotDue;
        }
        if self.is_all_old(table, file) {
            return Age::Old;
        }

        let lower = file.column(self.cutoff.field_id).lower;
        if !self.is_late.may_match(table, file) {
            Age::NotDue
        } else if self.number(lower).is_some() {
            Age::Straddles
        } else {
            Age::Unproven
        }
    }

    /// Whether the partition summary of a manifest shows that none of its rows is old.
    pub(super) fn rules_out(&self, table: &TableConfig, manifest: &ManifestFile) -> bool {
        let Ok(spec) = table.spec(manifest.spec_id) else {
            return false;
        };
        let Some(summaries) = &manifest.partitions else {
            return false;
        };
        spec.fields.iter().zip(summaries).any(|(field, summary)| {
            let is_by_time = field.source_id() == Some(self.cutoff.field_id)
                && field.transform() != Transform::Void
                && field.transform().preserves_order();
            let Some(result_type) = field.result_type(table).filter(|_| is_by_time) else {
                return false;
            };
            let cutoff = encoded(self.cutoff);
            let of_cutoff = apply_to_one(field.transform(), &cutoff, &self.of_type, &result_type);
            let of_cutoff = of_cutoff.as_ref().and_then(|it| it.decode(&result_type));
            let lowest = summary.lower.as_ref();
            let lowest = lowest.and_then(|it| it.decode(&result_type));
            of_cutoff.is_some() && lowest > of_cutoff
        })
    }

    /// Whether the partition or the metrics prove every row old, and neither contradicts that.
    fn is_all_old(&self, table: &TableConfig, file: &DataFile) -> bool {
        let metrics = file.column(self.cutoff.field_id);
        let upper = self.number(metrics.upper);
        let has_newer_row = upper.is_some_and(|upper| upper >= self.cutoff.value());
        let has_null = metrics.nulls.is_some_and(|nulls| nulls > 0);
        #[cfg(test)]
        let has_null = has_null && !Bug::RetentionIgnoresNulls.is_planted();
        if has_newer_row || has_null {
            return false;
        }

        let suspect = 1..self.cutoff.at(SUSPECT_UNTIL_MS).value();
        if self.of_type != PrimitiveType::Date && upper.is_some_and(|it| suspect.contains(&it)) {
            let without_metrics = DataFile {
                metrics: None,
                ..file.clone()
            };
            return !self.stays.may_match(table, &without_metrics);
        }
        !self.stays.may_match(table, file)
    }

    fn number(&self, bound: Option<&Value>) -> Option<i64> {
        match bound?.decode(&self.of_type)? {
            Scalar::Integer(number) => number.try_into().ok(),
            _ => None,
        }
    }
}

/// A cutoff as a value of its column.
fn encoded(cutoff: RowCutoff) -> Value {
    if cutoff.is_date() {
        let days = cutoff.value().clamp(i32::MIN.into(), i32::MAX.into()) as i32;
        return Value(days.to_le_bytes().into());
    }
    Value(cutoff.value().to_le_bytes().into())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::lifecycle::DAY_MS;
    use crate::options::RowTtlFrom;
    use crate::spec::manifest::Metrics;
    use crate::spec::partition::Partition;
    use crate::testing::samples::history;

    const DAY_MICROS: i64 = DAY_MS * 1000;
    /// Noon of day 20,000.
    const CUTOFF_MICROS: i64 = 20_000 * DAY_MICROS + DAY_MICROS / 2;

    /// The age of a file. Spec 0 is unpartitioned, and spec 1 is by day.
    fn age(day: Option<Option<i32>>, bounds: Option<(i64, i64)>, nulls: Option<i64>) -> Age {
        let ts = json!({"id": 1, "name": "ts", "type": "timestamptz", "required": false});
        let by_day = json!({"name": "d", "transform": "day", "source-id": 1, "field-id": 1000});
        let specs = json!([{"spec-id": 0, "fields": []}, {"spec-id": 1, "fields": [by_day]}]);
        let schema = json!({"type": "struct", "fields": [ts]});
        let table = history([], json!({"schema": schema, "partition-specs": specs})).config;

        let column = RowCutoff::new(1, &PrimitiveType::Timestamptz, 0).unwrap();
        let rule = Rule {
            column_name: "ts".to_owned(),
            of_type: PrimitiveType::Timestamptz,
            is_required: false,
            column,
            ttl_ms: DAY_MS,
            counts_from: RowTtlFrom::Clock,
            lateness_ms: DAY_MS,
            max_share: 0.5,
        };
        let bound = |micros: i64| vec![(1, Value(micros.to_le_bytes().into()))];
        let value = |day: i32| Value(day.to_le_bytes().into());
        let file = DataFile {
            partition: Partition {
                spec_id: day.is_some().into(),
                values: day.into_iter().map(|day| day.map(value)).collect(),
            },
            metrics: Some(Box::new(Metrics {
                null_counts: nulls.map(|count| vec![(1, count)]),
                lower_bounds: bounds.map(|(lower, _)| bound(lower)),
                upper_bounds: bounds.map(|(_, upper)| bound(upper)),
                ..Metrics::default()
            })),
            ..DataFile::default()
        };
        AgeJudge::new(&rule, column.at(CUTOFF_MICROS / 1000)).age_of(&table, &file)
    }

    #[test]
    fn bounds_prove_a_file_old_only_with_a_stated_absence_of_nulls() {
        let late = CUTOFF_MICROS - DAY_MICROS - 1;
        let old = Some((late, CUTOFF_MICROS - 1));

        assert_eq!(age(None, old, Some(0)), Age::Old);
        assert_eq!(age(None, old, Some(1)), Age::Straddles);
        assert_eq!(age(None, old, None), Age::Straddles);
        assert_eq!(
            age(None, Some((late, CUTOFF_MICROS)), Some(0)),
            Age::Straddles
        );
        assert_eq!(
            age(None, Some((late + 1, CUTOFF_MICROS)), Some(0)),
            Age::NotDue
        );
        assert_eq!(age(None, None, Some(0)), Age::Unproven);
    }

    #[test]
    fn a_partition_proves_a_file_old_once_all_of_it_is_past() {
        assert_eq!(age(Some(Some(19_999)), None, None), Age::Old);
        assert_eq!(age(Some(Some(20_000)), None, None), Age::NotDue);
        assert_eq!(age(Some(None), None, None), Age::NotDue);
    }

    #[test]
    fn a_file_whose_partition_and_bounds_disagree_is_not_dropped() {
        let old = Some((CUTOFF_MICROS - 2, CUTOFF_MICROS - 1));
        let both = Some((CUTOFF_MICROS - 2, CUTOFF_MICROS));

        assert_eq!(age(Some(Some(20_001)), old, Some(0)), Age::NotDue);
        assert_eq!(age(Some(Some(19_999)), both, Some(0)), Age::NotDue);
    }

    #[test]
    fn bounds_in_milliseconds_prove_nothing() {
        let in_date_ms = CUTOFF_MICROS / 1000 + DAY_MS;
        let end_of_9999_ms = 253_402_300_799_000;
        let bounds = Some((in_date_ms, end_of_9999_ms));

        assert_eq!(age(None, bounds, Some(0)), Age::Straddles);
        assert_eq!(age(Some(Some(19_999)), bounds, Some(0)), Age::Old);
    }
}
