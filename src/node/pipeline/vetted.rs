//! The second step: the logic is read in the jail, and whatever can be refused without a row is
//! refused.

use std::sync::Arc;

use super::admitted::Admitted;
use super::order::Order;
use super::request::Request;
use super::trail::Trail;
use crate::base::schema::Field;
use crate::node::private::Scope;
use crate::node::refusal::Refusal;
use crate::node::sandbox::{self, Task};

/// A query whose logic has passed, and whose columns and price are known.
pub struct Vetted(Work);

/// What the later steps know of a query.
pub(super) struct Work {
    pub request: Request,
    pub logic: Arc<sandbox::Vetted>,
    pub order: Order,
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
        let logic = origin.sandbox.vet(&call.query, &served.table.schema)?;
        let task = served.task(&call.query, &logic);
        let scope = match call.pooling {
            Some(_) => Scope::Pooled,
            None => Scope::Alone,
        };
        let order = Order::new(&task, served, &origin.sandbox, scope)?;
        trail.vetted(served, &task);
        Ok(Self(Work {
            request,
            logic,
            order,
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
