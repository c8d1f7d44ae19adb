//! What a column's name suggests. Each list is a string of lower-case words.

use crate::base::schema::{Kind, words};

/// The name that an unnamed first column gets.
pub const ROW_NUMBER: &str = "row_id";

/// Quantities that no living person has none of.
const VITALS: &str = "age bmi weight height kg cm sbp dbp bp trestbps systolic diastolic pulse \
    hr thalach temp temperature chol cholesterol glucose creatinine hemoglobin haemoglobin hb \
    sodium year month";
const MEASURES: &str = "count total amount cost costs price charge charges fee pay income salary \
    wage balance expenses revenue population score dose los days weeks months years hours hour \
    minutes minute seconds duration time timestamp day week length size distance rate percent \
    pct value result level mg ml mm grams volume platelets";
const CODES: &str = "code codes dx icd icd9cm diag diagnosis diagnoses cpt drg proc procedure \
    snomed loinc ndc atc concept fips version";
const PLACES: &str = "zip zipcode postcode postal city town county birthplace";
/// Things that many people share.
const SHARED: &str = "site centre center hospital clinic ward unit department dept facility \
    organization organisation trust practice school region state country district area location \
    arm group cohort treatment trial protocol concept type category class status source race sex \
    gender ethnicity drug medication product item test lab batch plan payer disposition \
    diagnosis condition disease reason question wave";
const FLAGS: &str = "has is done flag consent use used verified";
const DATES: &str = "date dt dttm dtc datetime datum fecha dob birthdate deathdate";
const EVENTS: &str = "day born birth start stop end seen admitted discharged created at on";
const BIRTHS: &str = "birth born brth geburt geburts geboorte naissance nacimiento nascita \
    nascimento";
const NOTES: &str = "note notes comment comments remark remarks narrative freetext";
const INTIMATE: &str = "race ethnicity religion diagnosis condition disease icd hiv medication \
    drug orientation income salary wage balance debt expenses";

/// Those whom a table is about.
const SUBJECTS: &str = "patient pat pt p participant subject subj usubj person respondent \
    individual bene beneficiary";
/// Those whom a table is about, unless it has one of the above.
const CLIENTS: &str = "customer client member student pupil employee donor";
/// Those who are named in other people's rows.
const STAFF: &str = "doctor physician provider clinician surgeon nurse clerk interviewer staff";
const ID_WORDS: &str = "id uuid guid identifier";
const NUMBER_WORDS: &str = "number nbr num no nr key code ref";
/// Numbers that are given to a person for life.
const PERSONAL_NUMBERS: &str = "mrn ssn seqn bsn personnummer cpr nhs nhsnumber nhsno chinumber \
    medicalrecordnumber hospitalnumber socialsecuritynumber nationalid";
const SECRETS: &str = "ssn mrn iban passport password secret surname forename maiden kin dob";
const WHOLE_NAMES: &str = "name firstname lastname fullname middlename givenname familyname \
    username patientname customername fname lname nachname vorname familienname nom prenom prénom \
    apellido apellidos nombre cognome nome sobrenome naam achternaam voornaam efternamn birthday \
    drivers driverslicense accountnumber cardnumber creditcard insurancenumber policynumber";
const NAME_PARTS: &str = "first last full middle given family user mother father spouse contact";
const CONTACTS: &str = "email phone telephone tel fax address addr street latitude longitude";
const WHOLE_CONTACTS: &str = "first last mobile mobilenumber lat lon lng ip addline";

/// How a name marks its column as an identifier.
#[derive(Clone, Copy, PartialEq)]
pub enum Identifier {
    /// The number of the person whom the row is about, such as `patient_id`.
    Person,
    /// The same, if the values bear it out, such as `subject`.
    BarePerson,
    /// A person's number unless there is a clearer one, such as `id` or `customer_id`.
    LikelyPerson,
    /// The number of something unknown, such as `user_id` or `case_id`.
    Key,
    /// Something personal that says nothing of whose row it is, such as `surname`.
    Personal,
    /// The same, if the values bear it out: `lat` may hold left and right.
    Contact,
}

pub fn identifier(name: &str) -> Option<Identifier> {
    let mut words = words(name);
    words.retain(|word| !word.starts_with(|c: char| c.is_numeric()));
    let whole = words.concat();
    if listed(PERSONAL_NUMBERS, &whole) {
        return Some(Identifier::Person);
    }
    if whole.len() > "pat".len() && listed(SUBJECTS, &whole) {
        return Some(Identifier::BarePerson);
    }
    if let Some(identifier) = numbered(&words, &whole) {
        return Some(identifier);
    }
    let is_of_someone = [SUBJECTS, CLIENTS, STAFF, NAME_PARTS]
        .iter()
        .any(|list| any_listed(list, &words));
    if any_listed(SECRETS, &words)
        || listed(WHOLE_NAMES, &whole)
        || (is_of_someone && any_listed("name", &words))
        || (is_of_birth(name) && (is_date(name) || whole.ends_with("dtc") || is_foreign(&whole)))
    {
        return Some(Identifier::Personal);
    }
    let is_about_one = any_listed(FLAGS, &words) || any_listed("type status", &words);
    let is_contact = any_listed(CONTACTS, &words) || listed(WHOLE_CONTACTS, &whole);
    (is_contact && !is_about_one).then_some(Identifier::Contact)
}

/// What a name such as `patient_nbr`, `PATID` or `id_visit` is the number of.
fn numbered(words: &[String], whole: &str) -> Option<Identifier> {
    let says_id = any_listed(ID_WORDS, words);
    let mut endings = ID_WORDS.split(' ').chain(NUMBER_WORDS.split(' '));
    let owner = match words {
        [_] if says_id => return Some(Identifier::LikelyPerson),
        [_] => endings.find_map(|ending| whole.strip_suffix(ending))?,
        [.., owner, last] if endings.any(|ending| ending == last) => owner,
        [first, .., owner] if listed(ID_WORDS, first) => owner,
        _ => return says_id.then_some(Identifier::Key),
    };
    if listed(SUBJECTS, owner) && (owner != "p" || whole == "pid") {
        Some(Identifier::Person)
    } else if listed(CLIENTS, owner) {
        Some(Identifier::LikelyPerson)
    } else if whole == "userid" {
        Some(Identifier::Key)
    } else if !says_id || listed(SHARED, owner) {
        None
    } else if listed(STAFF, owner) {
        Some(Identifier::Personal)
    } else {
        Some(Identifier::Key)
    }
}

/// Names such as `Geburtsdatum`, whose words are run together.
fn is_foreign(whole: &str) -> bool {
    whole.contains("datum") || whole.contains("date") || whole.contains("fecha")
}

/// Whether it is a name that many tables have, and so hardly a person's value.
pub fn is_usual(name: &str) -> bool {
    let lists = [
        VITALS,
        MEASURES,
        CODES,
        PLACES,
        SHARED,
        DATES,
        SUBJECTS,
        ID_WORDS,
        WHOLE_NAMES,
    ];
    let words = words(name);
    let is_known =
        |word: &String| listed(NAME_PARTS, word) || lists.iter().any(|list| listed(list, word));
    name.len() > 1 && !words.is_empty() && words.iter().all(is_known)
}

pub fn is_vital(name: &str) -> bool {
    // A count of something, such as `pack_years` or `weight_loss`, may well be none.
    let words = words(name);
    !words.is_empty() && words.iter().all(|word| listed(VITALS, word))
}

pub fn is_measure(name: &str) -> bool {
    let words = words(name);
    (any_listed(VITALS, &words) || any_listed(MEASURES, &words)) && !any_listed("code id", &words)
}

pub fn is_code(name: &str) -> bool {
    has(CODES, name) && !is_measure(name)
}

/// Whether its values stand for things that many people share, or for places.
pub fn is_shared(name: &str) -> bool {
    is_code(name) || is_place(name) || has(SHARED, name)
}

pub fn is_place(name: &str) -> bool {
    has(PLACES, name)
}

pub fn is_date(name: &str) -> bool {
    has(DATES, name)
}

/// Whether it may be the name of a date.
pub fn is_event(name: &str) -> bool {
    has(EVENTS, name)
}

pub fn is_of_birth(name: &str) -> bool {
    let whole = words(name).concat();
    BIRTHS.split_whitespace().any(|word| whole.contains(word)) && !whole.contains("newborn")
}

pub fn is_note(name: &str) -> bool {
    has(NOTES, name)
}

/// Whether it ends as the name of a number that stands for something does, such as `Fallnr`.
pub fn is_reference(name: &str) -> bool {
    let last = words(name).pop().unwrap_or_default();
    listed(ID_WORDS, &last) || listed("number nbr no key ref", &last) || last.ends_with("nr")
}

/// Why a column that names nobody may still need a smaller budget.
pub fn sensitive(name: &str, kind: Kind) -> Option<&'static str> {
    if kind == Kind::Date || is_place(name) || has("occupation employer", name) {
        return Some("with other columns it can single a person out");
    }
    has(INTIMATE, name).then_some("its name is that of an intimate fact")
}

fn has(list: &str, name: &str) -> bool {
    any_listed(list, &words(name))
}

fn any_listed(list: &str, words: &[String]) -> bool {
    words.iter().any(|word| listed(list, word))
}

fn listed(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|entry| entry == word)
}
