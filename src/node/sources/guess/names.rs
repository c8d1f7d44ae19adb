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
    pct value result level mg ml mm grams volume platelets plt load loan debt \
    sales budget assets deposit profit wt wgt fnlwgt steps area copies";
const CODES: &str = "code codes";
/// Published lists of codes.
const VOCABULARIES: &str = "dx icd icd9cm diag diagnosis diagnoses cpt drg proc procedure snomed \
    loinc ndc atc concept fips version";
const PLACES: &str = "zip zipcode postcode postal city town county birthplace";
/// Things that many people share.
const SHARED: &str = "site centre center hospital clinic ward unit department dept facility \
    organization organisation trust practice school region state country district area location \
    arm group cohort treatment trial protocol concept type category class status source race sex \
    gender ethnicity drug medication product item test lab batch plan payer disposition \
    diagnosis condition disease reason question wave store branch team league publisher title";
const FLAGS: &str = "has is done flag consent use used verified";
const DATES: &str = "date dt dttm dtc datetime datum fecha dob birthdate deathdate";
const EVENTS: &str = "day born birth start stop end seen admitted discharged created at on \
    admit admission discharge visit death died onset surgery updated";
const ENDS: &str = "end until to stop thru through expiry expires expiration valid";
const BIRTHS: &str = "birth born brth geburt geburts geboorte naiss nacimiento nascita \
    nascimento bday gebdat";
const NOTES: &str = "note notes comment comments remark remarks narrative freetext";
const INTIMATE: &str = "race ethnicity religion diagnosis condition disease icd hiv medication \
    drug orientation income salary wage balance debt expenses";

/// Those whom a table is about.
const SUBJECTS: &str = "patient pat pt p participant subject subj usubj person respondent \
    individual bene beneficiary patienten paciente paziente proband probanden teilnehmer";
/// Those whom a table is about, unless it has one of the above.
const CLIENTS: &str = "customer client member student pupil employee donor child infant \
    baby resident volunteer worker borrower";
/// What may be a person under another name, however few there are.
const STAND_INS: &str = "user account case record study household hh family fam";
/// Those who are named in other people's rows.
const STAFF: &str = "doctor physician provider clinician surgeon nurse clerk interviewer staff";
const ID_WORDS: &str = "id uuid guid identifier";
const NUMBER_WORDS: &str = "number nbr num no nr key code ref nummer numero numéro nro";
/// The ends of words that are no run-together names such as `hhid`.
const NOT_IDS: &str = "oid acid fluid lipid valid covid aid grid morbid rapid liquid solid hybrid \
    humid bid kid mid did tid qid";
/// Numbers that are given to a person for life.
const PERSONAL_NUMBERS: &str = "mrn ssn seqn bsn personnummer cpr nhs nhsnumber nhsno chinumber \
    medicalrecordnumber hospitalnumber socialsecuritynumber nationalid pseudonym empi";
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
    /// The number of what may be a person, such as `user_id` or `case_id`.
    Key,
    /// The number of something unknown, unless its values are few, such as `education_id`.
    OtherKey,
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
    let is_of_a_thing = matches!(&words[..], [.., thing, _] if listed(SHARED, thing));
    if any_listed(SECRETS, &words)
        || listed(WHOLE_NAMES, &whole)
        || (is_of_someone && any_listed("name", &words) && !is_of_a_thing)
        || (is_of_birth(name) && (is_date(name) || whole.ends_with("dtc")))
    {
        return Some(Identifier::Personal);
    }
    let is_about_one = any_listed(FLAGS, &words) || any_listed("type status", &words);
    let is_contact = any_listed(CONTACTS, &words) || listed(WHOLE_CONTACTS, &whole);
    (is_contact && !is_about_one).then_some(Identifier::Contact)
}

/// What a name such as `patient_nbr`, `PATID` or `id_visit` is the number of.
fn numbered(words: &[String], whole: &str) -> Option<Identifier> {
    let is_run_together =
        whole.ends_with("id") && !NOT_IDS.split(' ').any(|word| whole.ends_with(word));
    let says_id = any_listed(ID_WORDS, words) || (words.len() == 1 && is_run_together);
    let mut endings = ID_WORDS.split(' ').chain(NUMBER_WORDS.split(' '));
    let owner = match words {
        [only] if listed(ID_WORDS, only) => return Some(Identifier::LikelyPerson),
        [_] => endings.find_map(|ending| whole.strip_suffix(ending))?,
        [.., owner, last] if endings.any(|ending| ending == last) => owner,
        [first, .., owner] if listed(ID_WORDS, first) || listed("num numero", first) => owner,
        _ => return says_id.then_some(Identifier::OtherKey),
    };
    if listed(SUBJECTS, owner) && (owner != "p" || whole == "pid") {
        Some(Identifier::Person)
    } else if listed(CLIENTS, owner) || owner == "id" {
        Some(Identifier::LikelyPerson)
    } else if !says_id || listed(SHARED, owner) {
        None
    } else if listed(STAFF, owner) {
        Some(Identifier::Personal)
    } else if listed(STAND_INS, owner) {
        Some(Identifier::Key)
    } else {
        Some(Identifier::OtherKey)
    }
}

/// Whether it is a name that many tables have, and so hardly a person's value.
pub fn is_usual(name: &str) -> bool {
    let lists = [
        VITALS,
        MEASURES,
        CODES,
        VOCABULARIES,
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
    (has(CODES, name) || has(VOCABULARIES, name)) && !is_measure(name)
}

/// Whether its values come from a published list, and so stand for nobody however rare they are.
pub fn is_vocabulary(name: &str) -> bool {
    has(VOCABULARIES, name) || is_place(name)
}

/// Whether it is known to hold something else than people's numbers, or is too short to tell.
pub fn is_of_things(name: &str) -> bool {
    name.len() <= 2 || is_measure(name) || is_shared(name) || is_date(name) || is_event(name)
}

/// Whether it is the name of the row's own person, such as `surname`.
pub fn is_of_a_person(name: &str) -> bool {
    identifier(name) == Some(Identifier::Personal) && !is_of_birth(name) && !has(STAFF, name)
}

/// Whether its values stand for things that many people share, or for places.
pub fn is_shared(name: &str) -> bool {
    is_code(name) || is_place(name) || has(SHARED, name)
}

pub fn is_place(name: &str) -> bool {
    has(PLACES, name)
}

pub fn is_date(name: &str) -> bool {
    // As in `visitdate`, `Geburtsdatum`, and the `ADMITDT` of clinical trials.
    let says_so = |word: &String| {
        (word.contains("date") || word.contains("datum") || word.contains("fecha"))
            && !word.contains("candidat")
            && !word.contains("mandat")
    };
    has(DATES, name) || words(name).iter().any(says_so) || name.ends_with("DT")
}

/// Whether it may be the last day of a period.
pub fn is_an_end(name: &str) -> bool {
    has(ENDS, name)
}

/// Whether it may be the name of a date.
pub fn is_event(name: &str) -> bool {
    let is_a_time = |word: &String| word.len() > "time".len() && word.ends_with("time");
    has(EVENTS, name) || words(name).iter().any(is_a_time)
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
    listed(ID_WORDS, &last)
        || listed("number nbr no key ref numero numéro nro", &last)
        || last.ends_with("nr")
        || last.ends_with("nummer")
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
