//! The `semantic` score: a model's evidence and the words' own, calibrated. `docs/routing.md` explains the method.

use std::sync::Arc;

use reach_card::Skill;

use crate::{
    probes::PROBES,
    words::{Postings, name_words},
};

/// The weight of the words' evidence against the model's.
const WORDS: f32 = 4.5;
/// Examples make a skill match any intent better, so a skill with `n` gives up `n / (n + 1)` of this.
const EXAMPLES: f32 = 1.1;
/// Skills this alike are not each other's rivals: twins must not both be refused.
const TWIN: f32 = 0.85;
/// The least that the runner-up counts for, also when there is none.
const LEAST_RIVAL: f32 = 0.3;
/// The weight of the lead over the runner-up.
const LEAD: f32 = 2.0;
/// The evidence at which `semantic` is one half.
const MIDPOINT: f32 = 1.95;

/// Skills, ready to be scored against an intent.
#[derive(Debug)]
pub struct Index {
    /// The skills, in the order of every list of scores.
    pub skills: Vec<Arc<Skill>>,
    vectors: Vec<Vec<f32>>,
    postings: Postings,
    /// The mean vector of descriptions in general.
    background: Vec<f32>,
    /// This model's mean cosine between a description and a request that it does not fit, and one that it fits.
    unrelated: f32,
    related: f32,
}

impl Index {
    /// The texts whose vectors [`new`](Self::new) needs.
    pub fn texts(skills: &[Arc<Skill>]) -> Vec<String> {
        let probes =
            PROBES.iter().flat_map(|(description, request)| [(*description).to_owned(), (*request).to_owned()]);
        probes
            .chain(skills.iter().flat_map(|skill| own_texts(skill).into_iter().chain(skill.declared.examples.clone())))
            .collect()
    }

    /// `vectors` are the unit vectors of [`texts`](Self::texts), in order.
    pub fn new(skills: Vec<Arc<Skill>>, vectors: &[Arc<[f32]>]) -> Self {
        let (probes, mut rest) = vectors.split_at(2 * PROBES.len());
        let count = PROBES.len() as f32;
        let related = probes.chunks(2).map(|pair| dot(&pair[0], &pair[1])).sum::<f32>();
        let (descriptions, requests) = (sum(probes.iter().step_by(2)), sum(probes.iter().skip(1).step_by(2)));
        let vector = |skill: &Arc<Skill>| {
            let mut take = |count| rest.split_off(..count).expect("there is a vector for each text");
            let own = Arc::<[f32]>::from(unit(sum(take(own_texts(skill).len()))));
            unit(sum(take(skill.declared.examples.len()).iter().chain([&own])))
        };
        Self {
            vectors: skills.iter().map(vector).collect(),
            postings: Postings::new(skills.iter().map(AsRef::as_ref)),
            unrelated: (dot(&descriptions, &requests) - related) / (count * count - count),
            related: related / count,
            background: descriptions.iter().map(|value| value / count).collect(),
            skills,
        }
    }

    /// Each skill's `semantic`, from 0 to 1. `vector` is the intent's.
    pub fn semantic(&self, intent: &str, vector: &[f32]) -> Vec<f32> {
        let (background, scale) = (dot(&self.background, vector), (self.related - self.unrelated).max(0.01));
        let evidence = |(index, words): (usize, f32)| {
            let examples = self.skills[index].declared.examples.len() as f32;
            (dot(&self.vectors[index], vector) - background) / scale + WORDS * words
                - EXAMPLES * examples / (examples + 1.0)
        };
        let evidence: Vec<_> = self.postings.scores(intent).into_iter().enumerate().map(evidence).collect();
        let Some(top) = (0..evidence.len()).max_by(|a, b| evidence[*a].total_cmp(&evidence[*b])) else {
            return evidence;
        };
        let twin = self.unrelated + TWIN * (1.0 - self.unrelated);
        let is_rival = |index: usize| index != top && dot(&self.vectors[index], &self.vectors[top]) < twin;
        let rival = (0..evidence.len()).fold(LEAST_RIVAL, |best, index| {
            if evidence[index] > best && is_rival(index) { evidence[index] } else { best }
        });
        evidence.into_iter().map(|own| 1.0 / (1.0 + (MIDPOINT - own - LEAD * (own - rival).max(0.0)).exp())).collect()
    }
}

/// A skill's name, its description, and both with its fields.
fn own_texts(skill: &Skill) -> Vec<String> {
    let (name, description) = (name_words(&skill.declared.name), skill.declared.description.trim());
    let fields = skill.input.iter().flat_map(|schema| schema.fields());
    let fields = fields
        .map(|field| if field.description.is_empty() { name_words(&field.name) } else { field.description.clone() });
    let whole = [format!("{name}: {description}")].into_iter().chain(fields).collect::<Vec<_>>().join(" ");
    [name, description.to_owned(), whole].into_iter().filter(|text| !text.is_empty()).collect()
}

/// Eight running sums, which the compiler can keep in vector registers.
fn dot(a: &[f32], b: &[f32]) -> f32 {
    let ((a, a_rest), (b, b_rest), mut sums) = (a.as_chunks::<8>(), b.as_chunks::<8>(), [0.0; 8]);
    for (a, b) in a.iter().zip(b) {
        (0..8).for_each(|lane| sums[lane] += a[lane] * b[lane]);
    }
    sums.into_iter().chain(a_rest.iter().zip(b_rest).map(|(a, b)| a * b)).sum()
}

fn sum<'a>(vectors: impl IntoIterator<Item = &'a Arc<[f32]>>) -> Vec<f32> {
    vectors.into_iter().fold(Vec::new(), |mut total, vector| {
        total.resize(vector.len(), 0.0);
        total.iter_mut().zip(vector.iter()).for_each(|(total, value)| *total += value);
        total
    })
}

fn unit(vector: Vec<f32>) -> Vec<f32> {
    let length = dot(&vector, &vector).sqrt().max(f32::MIN_POSITIVE);
    vector.into_iter().map(|value| value / length).collect()
}
