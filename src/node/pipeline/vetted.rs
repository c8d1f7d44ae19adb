//! The second step: the logic is read in the jail, and whatever can be refused without a row is
//! refused.

use std::sync::Arc;

use super::admitted::Admitted;
use super::order::Order;
use super::proving;
use super::request::Request;
use super::trail::Trail;
use crate::base::schema::Field;
use crate::node::proof::Place;
use crate::node::refusal::Refusal;
use crate::node::sandbox::{self, Task};
use crate::query::Plan;
use crate::stats::Guess;
use crate::study::Step;

/// A query whose logic has passed, and whose columns and price are known.
pub struct Vetted(Work);

/// What the later steps know of a query.
pub(super) struct Work {
    pub request: Request,
    pub logic: Arc<sandbox::Vetted>,
    pub order: Order,
    /// Where a study is pooled or private, the one step of it that this request is.
    pub step: Option<Step>,
    /// With the prover, if its share is to be proved.
    pub place: Option<Place>,
}

impl Vetted {
    /// Takes the second step.
    pub fn new(admitted: Admitted, trail: &mut Trail) -> Result<Self, Refusal> {
        let request = admitted.into_request();
        let Request {
            origin,
            served,
            call,
            ..
        } = &request;
        let shape = request.given().map_or(&served.shape, |given| &given.shape);
        let logic = origin
            .sandbox
            .vet(&call.query, &served.table.schema, shape)?;
        let task = served.task(&call.query, &logic);
        let pooling = call.pooling.as_ref();
        let step = Order::step_of(&task, served, pooling)?;
        let order = Order::new(&task, step.as_ref(), served, &origin.sandbox, pooling)?;
        let place = proving::check(&request, &logic, &order)?;
        trail.vetted(served, &task);
        Ok(Self(Work {
            request,
            logic,
            order,
            step,
            place,
        }))
    }

    pub(super) fn into_work(self) -> Work {
        self.0
    }
}

impl Work {
    pub fn task(&self) -> Task<'_> {
        self.request
            .served
            .task(&self.request.call.query, &self.logic)
    }

    pub fn step_plan(&self) -> Option<&Plan> {
        self.step.as_ref().map(|step| &step.plan)
    }

    /// The one plan that it runs, if it is one.
    pub fn plan(&self) -> Option<&Plan> {
        match (&self.order, self.logic.work()) {
            (Order::Plan(plan), _) => Some(&plan.source),
            (_, sandbox::Work::Plan(plan)) => Some(&plan.source),
            _ => self.step_plan(),
        }
    }

    /// Whether it is one round of a plan whose states are merged with other sites'.
    pub fn is_merged(&self) -> bool {
        let is_by_itself = self.step.as_ref().is_some_and(|step| step.each_site);
        self.request.call.pooling.is_some() && !is_by_itself
    }

    /// If so, the guesses of that round.
    pub fn round(&self) -> Option<&[Guess]> {
        let guesses = self.request.guesses().unwrap_or_default();
        self.is_merged().then_some(guesses)
    }

    pub fn fields(&self) -> Vec<&Field> {
        self.request.served.fields(self.logic.columns())
    }

    pub fn columns(&self) -> Vec<String> {
        self.fields()
            .iter()
            .map(|field| field.name.clone())
            .collect()
    }
}
