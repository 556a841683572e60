//! The types geometry and geography, whose values are WKB that icepress never looks into.
//!
//! See <https://github.com/apache/parquet-format/blob/master/Geospatial.md>.

use parquet::basic::{EdgeInterpolationAlgorithm as Algorithm, LogicalType};

const DEFAULT_CRS: &str = "OGC:CRS84";

const ALGORITHMS: [(&str, Algorithm); 5] = [
    ("spherical", Algorithm::SPHERICAL),
    ("vincenty", Algorithm::VINCENTY),
    ("thomas", Algorithm::THOMAS),
    ("andoyer", Algorithm::ANDOYER),
    ("karney", Algorithm::KARNEY),
];

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct SpatialType {
    /// The coordinate reference system.
    crs: String,
    /// How a geography's edges run. A geometry has none.
    algorithm: Option<Algorithm>,
}

impl SpatialType {
    /// Reads a schema's type, such as `geometry` or `geography(OGC:CRS84, karney)`.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let (name, parameters) = match text.trim().split_once('(') {
            Some((name, rest)) => (name.trim(), rest.strip_suffix(')')?),
            None => (text.trim(), ""),
        };
        if name.eq_ignore_ascii_case("geometry") {
            return Some(Self::new(parameters, None));
        }
        if !name.eq_ignore_ascii_case("geography") {
            return None;
        }

        let (crs, algorithm) = parameters.rsplit_once(',').unwrap_or((parameters, ""));
        let algorithm = match unquoted(algorithm) {
            "" => Algorithm::SPHERICAL,
            given => {
                let mut known = ALGORITHMS.iter();
                known.find(|(name, _)| given.eq_ignore_ascii_case(name))?.1
            }
        };
        Some(Self::new(crs, Some(algorithm)))
    }

    /// The annotation in a Parquet file. As in Java, defaults are written out.
    pub(crate) fn annotation(&self) -> LogicalType {
        let crs = Some(self.crs.clone());
        match self.algorithm {
            None => LogicalType::Geometry { crs },
            algorithm => LogicalType::Geography { crs, algorithm },
        }
    }

    /// Whether a file's annotation means this type.
    pub(crate) fn is_meant_by(&self, annotation: &LogicalType) -> bool {
        let (crs, algorithm) = match annotation {
            LogicalType::Geometry { crs } => (crs, None),
            LogicalType::Geography { crs, algorithm } => (crs, Some(algorithm.unwrap_or_default())),
            _ => return false,
        };
        let stored = Self::new(crs.as_deref().unwrap_or_default(), algorithm);
        stored.algorithm == self.algorithm && stored.crs.eq_ignore_ascii_case(&self.crs)
    }

    fn new(crs: &str, algorithm: Option<Algorithm>) -> Self {
        let crs = match unquoted(crs) {
            "" => DEFAULT_CRS,
            crs => crs,
        };
        Self {
            crs: crs.to_owned(),
            algorithm,
        }
    }
}

/// PyIceberg puts a type's parameters in quotes, and Java does not.
fn unquoted(parameter: &str) -> &str {
    let parameter = parameter.trim();
    let within = |quote: char| parameter.strip_prefix(quote)?.strip_suffix(quote);
    within('\'').or(within('"')).unwrap_or(parameter)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn annotation_of(text: &str) -> Option<LogicalType> {
        SpatialType::parse(text).map(|it| it.annotation())
    }

    fn geography(crs: &str, algorithm: Algorithm) -> LogicalType {
        LogicalType::Geography {
            crs: Some(crs.to_owned()),
            algorithm: Some(algorithm),
        }
    }

    #[test]
    fn each_spelling_of_a_type_gives_its_annotation() {
        for (text, crs) in [
            ("geometry", "OGC:CRS84"),
            ("Geometry ( srid:3857 )", "srid:3857"),
            ("geometry('EPSG:3857')", "EPSG:3857"),
        ] {
            let crs = Some(crs.to_owned());
            assert_eq!(annotation_of(text), Some(LogicalType::Geometry { crs }));
        }
        for (text, crs, algorithm) in [
            ("geography", "OGC:CRS84", Algorithm::SPHERICAL),
            ("geography(srid:4269)", "srid:4269", Algorithm::SPHERICAL),
            ("geography('a', 'Karney')", "a", Algorithm::KARNEY),
        ] {
            assert_eq!(annotation_of(text), Some(geography(crs, algorithm)));
        }
        for text in ["geometrical", "geometry(a", "geography(a, newer)", "binary"] {
            assert_eq!(annotation_of(text), None, "{text}");
        }
    }

    #[test]
    fn an_annotation_may_leave_out_defaults_and_must_agree_in_all_else() {
        let of_type = SpatialType::parse("geography").unwrap();
        let bare = LogicalType::Geography {
            crs: None,
            algorithm: None,
        };

        assert!(of_type.is_meant_by(&bare));
        assert!(of_type.is_meant_by(&geography("ogc:crs84", Algorithm::SPHERICAL)));
        assert!(!of_type.is_meant_by(&geography("srid:4269", Algorithm::SPHERICAL)));
        assert!(!of_type.is_meant_by(&geography("OGC:CRS84", Algorithm::KARNEY)));
        assert!(!of_type.is_meant_by(&LogicalType::Geometry { crs: None }));
    }
}
