//! Compiles a study for all its sites, before any of them is asked.

use std::collections::BTreeSet;

use crate::base::error::{Error, Parameter, Result};
use crate::base::logic::{Query, StudyText};
use crate::base::manifest::{Manifest, STUDIES};
use crate::base::shape::Shape;
use crate::study::Program;

/// A study as every site will compile it.
pub struct Compiled {
    pub shape: Shape,
    pub program: Program,
}

impl Compiled {
    pub fn of(study: StudyText, query: &Query, sites: &[&Manifest]) -> Result<Self> {
        // A site that tells nothing of its table will refuse, and say why.
        let described: Vec<_> = sites.iter().copied().filter(|it| !it.restricted).collect();
        for site in &described {
            check_release(site)?;
        }
        let shape = Shape::merged(&described);
        let error = match Program::compile_apart(study, &shape, &query.inputs) {
            Ok(program) => return Ok(Self { shape, program }),
            Err(error) => error,
        };
        let mut able = described;
        able.retain(|site| Program::compile_apart(study, &Shape::of(site), &query.inputs).is_ok());
        if able.is_empty() {
            return Err(error);
        }
        let names: Vec<_> = able.iter().map(|site| site.site_name()).collect();
        let message = format!(
            "{error}\nThe sites' columns differ, and it would run at {}. No site was asked",
            names.join(", ")
        );
        Err(error.reworded(message).hint(Parameter::Site))
    }
}

/// An earlier release would take a study for JavaScript.
pub fn check_release(site: &Manifest) -> Result<()> {
    if site.restricted || site.studies == STUDIES {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "{} runs a release that cannot answer this release's SQL, models or tables. Have the older \
         of the two upgraded, or send a plan",
        site.site_name()
    )))
}

/// Results tell sites apart by their names.
pub fn check_names(sites: &[&Manifest]) -> Result<()> {
    let mut names = BTreeSet::new();
    for site in sites {
        if !names.insert(site.site_name()) {
            let message = format!(
                "two sites are called `{}`. One of their stewards must set another `site` under \
                 [node]",
                site.site_name()
            );
            return Err(Error::invalid(message).hint(Parameter::Site));
        }
    }
    Ok(())
}
