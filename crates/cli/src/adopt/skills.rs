//! Turns what an adopted server offers into skills that a hub accepts.

use std::collections::HashSet;

use prost::Message;
use reach_card::{DEFAULT_MAX_BYTES, DEFAULT_MAX_SKILLS};
use reach_json::{Faults, Fingerprinter};
use reach_proto::names::{Name, check_label};
use reach_sdk::v1;

use super::server::{Effects, Offer};
use crate::terminal::short;

/// What a card holds beside its skills is smaller than this.
const CARD_HEAD_BYTES: usize = 1024;
/// An upper bound on the tag and the length that precede each skill in an encoded card.
const SKILL_FRAMING_BYTES: usize = 8;
/// How much is kept of a name that is too long.
const KEPT_NAME_BYTES: usize = 200;

#[derive(clap::Args)]
pub struct SkillOptions {
    /// Text to put before each skill's name. Skills that share a name form a pool
    #[arg(long, default_value = "", hide_default_value = true, value_parser = parse_prefix)]
    pub prefix: String,
    /// Who must approve each call of a skill that is not marked as read-only, and who answers the server's questions
    #[arg(long, value_name = "NAME", value_parser = Name::member)]
    pub requires_approval: Option<Name>,
}

#[derive(Clone, PartialEq)]
pub struct AdoptedSkill {
    pub skill: v1::Skill,
    pub name_at_server: String,
}

fn parse_prefix(text: &str) -> Result<String, String> {
    check_label(&format!("{text}skill")).map_err(|fault| format!("a skill's name {fault}"))?;
    Ok(text.to_owned())
}

impl SkillOptions {
    /// Returns the skills that a hub will accept. The reason for leaving one out is logged, unless it is in `warned`.
    pub fn apply(&self, offers: Vec<Offer>, warned: &mut HashSet<String>) -> Vec<AdoptedSkill> {
        let mut card = CardBuilder { skills: Vec::new(), names: HashSet::new(), bytes: CARD_HEAD_BYTES };
        for offer in offers {
            let added = offer.and_then(|(skill, effects)| card.add(self.adapt(skill, effects)));
            if let Err(reason) = added
                && warned.insert(reason.clone())
            {
                tracing::warn!("{}", short(&reason, 2000));
            }
        }
        card.skills
    }

    fn adapt(&self, mut skill: v1::Skill, effects: Effects) -> AdoptedSkill {
        let name_at_server = std::mem::take(&mut skill.name);
        skill.name = valid_name(format!("{}{name_at_server}", self.prefix));
        // The server knows its own defaults, and many list one that they do not apply, such as `archived: true`.
        skill.fill_defaults = Some(false);
        skill.requires_approval = match effects {
            Effects::ReadOnly => None,
            Effects::MayWrite => self.requires_approval.as_ref().map(Name::to_string),
        };
        AdoptedSkill { skill, name_at_server }
    }
}

/// A name that has to change ends with a hash of the original, so that no two become the same.
fn valid_name(name: String) -> String {
    if check_label(&name).is_ok() {
        return name;
    }
    let plain = name.replace(char::is_control, " ");
    let start = plain.trim();
    let start = if start.is_empty() { "skill" } else { &start[..start.floor_char_boundary(KEPT_NAME_BYTES)] };
    format!("{start}-{}", &Fingerprinter::default().text(&name).hex()[..8])
}

/// Collects valid skills, up to a hub's default limits for one card.
struct CardBuilder {
    skills: Vec<AdoptedSkill>,
    /// Every name so far, with those of the skills that were left out.
    names: HashSet<String>,
    bytes: usize,
}

impl CardBuilder {
    /// Adds the skill, or says why it is left out.
    fn add(&mut self, AdoptedSkill { skill, name_at_server }: AdoptedSkill) -> Result<(), String> {
        let mut faults = Faults::default();
        if !self.names.insert(skill.name.clone()) {
            faults.add("name", "is that of another");
        }
        let name = short(&skill.name, 200);
        let skill_bytes = skill.encoded_len() + SKILL_FRAMING_BYTES;
        if self.skills.len() == DEFAULT_MAX_SKILLS || self.bytes + skill_bytes > DEFAULT_MAX_BYTES {
            return Err(format!(
                "`{name}` is left out: a card holds {DEFAULT_MAX_SKILLS} skills, in {DEFAULT_MAX_BYTES} bytes"
            ));
        }
        let skill = reach_card::Skill::compile(skill, "", &mut faults).declared;
        faults.or(()).map_err(|faults| format!("`{name}` is left out: {faults}"))?;
        self.bytes += skill_bytes;
        self.skills.push(AdoptedSkill { skill, name_at_server });
        Ok(())
    }
}
