//! Amounts by name, such as `{"usd": 0.02}`. They are decimals, so a sum of any length is exact.

use std::collections::BTreeMap;

use bigdecimal::{BigDecimal, RoundingMode, ToPrimitive};
use reach_json::{Kind, Tree, clip};

use crate::{Code, Error, Json};

/// The most names in one report or budget.
const MAX_NAMES: usize = 64;
const MAX_NAME_BYTES: usize = 64;
const TOO_LARGE: u64 = 10_u64.pow(18);
const MAX_DIGITS: usize = 100;
const DECIMAL_PLACES: i64 = 30;
/// An amount below this is 0 once it is rounded.
const TOO_SMALL_TO_COUNT: f64 = 1e-40;

/// What has been used, or what a budget allows.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Amounts(BTreeMap<String, BigDecimal>);

impl Amounts {
    /// Reads valid JSON that a user gave. A fault is in words that follow the name of its field.
    pub fn parse(text: &str) -> Result<Self, String> {
        let object = Tree::new(text);
        if object.kind() != Kind::Object {
            return Err(r#"must be an object of names and numbers, such as {"usd": 5}"#.to_owned());
        }
        if object.fields().len() > MAX_NAMES {
            return Err(format!("has {} names, and the limit is {MAX_NAMES}", object.fields().len()));
        }
        let mut amounts = BTreeMap::new();
        for (name, value) in object.fields() {
            if name.is_empty() || name.len() > MAX_NAME_BYTES {
                let name = clip(name, MAX_NAME_BYTES);
                return Err(format!("has the name {name:?}, but a name has 1 to {MAX_NAME_BYTES} bytes"));
            }
            let Some(amount) = parse_amount(value.text()) else {
                let given = clip(value.text(), 40);
                return Err(format!(
                    "has {given} for {name:?}, but an amount is a finite number from 0 and below 1e18"
                ));
            };
            amounts.insert(name.to_owned(), amount);
        }
        Ok(Self(amounts))
    }

    /// The amounts of a field that has passed its check. There are none if it is absent.
    pub fn of_field(field: &Option<Json>) -> Self {
        Json::given(field).and_then(|text| Self::parse(text).ok()).unwrap_or_default()
    }

    /// Reads what [`text`](Self::text) has written.
    pub fn stored(text: &str) -> Self {
        if text.is_empty() {
            return Self::default();
        }
        let object = Tree::new(text);
        Self(object.fields().map(|(name, value)| (name.to_owned(), value.text().parse().unwrap_or_default())).collect())
    }

    /// As a JSON object.
    pub fn text(&self) -> String {
        let numbers: Vec<_> = self.0.iter().map(|(name, amount)| (name.as_str(), digits(amount))).collect();
        reach_json::object(numbers.iter().map(|(name, number)| (*name, number.as_str())))
    }

    /// The same for a message's field, which is absent if there are no amounts.
    pub fn field(&self) -> Option<Json> {
        (!self.0.is_empty()).then(|| Json::new(self.text()))
    }

    /// How many names it has.
    pub fn names(&self) -> usize {
        self.0.len()
    }

    /// Adds each amount to the sum of its name.
    pub fn add(&mut self, other: &Self) {
        for (name, amount) in &other.0 {
            *self.0.entry(name.clone()).or_default() += amount;
        }
    }

    /// Puts each amount in place of those with its name, in any letter case.
    pub fn replace(&mut self, other: Self) {
        self.0.retain(|name, _| !other.0.keys().any(|replaced| replaced.eq_ignore_ascii_case(name)));
        self.0.extend(other.0);
    }

    /// The nearest floats, for metrics and spans.
    pub fn floats(&self) -> impl Iterator<Item = (&str, f64)> {
        self.0.iter().map(|(name, amount)| (name.as_str(), amount.to_f64().unwrap_or_default()))
    }

    /// `BUDGET_EXCEEDED` if one of these sums has reached its amount in `budget`. Letter case is ignored, so that a
    /// budget of `USD` does not leave `usd` without one.
    pub fn check_against(&self, budget: &Self) -> Result<(), Error> {
        for (name, allowed) in &budget.0 {
            let sums = self.0.iter().filter(|(reported, _)| reported.eq_ignore_ascii_case(name));
            let used: &BigDecimal = &sums.map(|(_, sum)| sum).sum();
            if used >= allowed {
                let message =
                    format!("the budget of {} for {name:?} is spent: {} has been used", digits(allowed), digits(used));
                let error = Code::BudgetExceeded.error(message).with("name", name.as_str());
                let number = |amount| Json::new(digits(amount)).value();
                return Err(error.with("budget", number(allowed)).with("used", number(used)));
            }
        }
        Ok(())
    }
}

/// The float comes first, since a decimal with a huge exponent would take very long to round.
fn parse_amount(text: &str) -> Option<BigDecimal> {
    let roughly: f64 = text.parse().ok().filter(|_| text.len() <= MAX_DIGITS)?;
    if !(0.0..=TOO_LARGE as f64).contains(&roughly) {
        return None;
    }
    if roughly < TOO_SMALL_TO_COUNT {
        return Some(BigDecimal::default());
    }
    let exactly: BigDecimal = text.parse().ok()?;
    (exactly < TOO_LARGE).then(|| exactly.with_scale_round(DECIMAL_PLACES, RoundingMode::HalfEven).normalized())
}

fn digits(amount: &BigDecimal) -> String {
    amount.normalized().to_plain_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_budget_holds_and_is_raised_in_any_letter_case() {
        let amounts = |text| Amounts::parse(text).unwrap();
        let used = amounts(r#"{"usd": 2, "Usd": 3}"#);
        let mut budget = amounts(r#"{"USD": 5}"#);
        assert_eq!(used.check_against(&budget).unwrap_err().kind(), Code::BudgetExceeded);
        budget.replace(amounts(r#"{"usd": 6}"#));
        assert_eq!(used.check_against(&budget), Ok(()));
    }

    #[test]
    fn sums_are_exact() {
        let mut sum = Amounts::default();
        for _ in 0..1000 {
            sum.add(&Amounts::parse(r#"{"usd": 0.1, "tokens": 9e2, "dust": 1e-30, "none": 1e-99999999999}"#).unwrap());
        }
        assert_eq!(sum.text(), r#"{"dust":0.000000000000000000000000001,"none":0,"tokens":900000,"usd":100}"#);
        assert_eq!(Amounts::stored(&sum.text()), sum);
    }

    #[test]
    fn what_is_no_amount_is_refused_by_name() {
        for value in ["-1", "-1e-5", "1e18", "1e999", r#""5""#, "true", "null", "[1]"] {
            let fault = Amounts::parse(&format!(r#"{{"usd": {value}}}"#)).unwrap_err();
            assert!(fault.contains(value) && fault.contains("usd"), "{fault}");
        }
        assert!(Amounts::parse(r#"{"usd": 999999999999999999}"#).is_ok());
        assert!(Amounts::parse("5").unwrap_err().contains("object"));
    }

    #[test]
    fn a_budget_is_spent_once_a_sum_reaches_it() {
        let budget = Amounts::stored(r#"{"usd": 0.3}"#);
        let mut used = Amounts::stored(r#"{"usd": 0.2, "tokens": 99}"#);
        assert_eq!(used.check_against(&budget), Ok(()));
        used.add(&Amounts::stored(r#"{"usd": 0.1}"#));
        assert_eq!(used.check_against(&budget).unwrap_err().detail("used"), 0.3);
    }
}
