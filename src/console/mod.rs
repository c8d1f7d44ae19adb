//! The steward's console: pages on loopback, with no script, whose address holds their token.
//!
//! Each page is one file, with a function that shows it and one that takes its forms. Like the
//! steward's commands, they reach the node through [`act`].

mod agents;
mod budgets;
mod entry;
mod events;
mod fields;
mod history;
mod node;
mod output;
mod queue;
mod review;
mod submissions;
mod view;

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use axum::extract::{self, DefaultBodyLimit, Request, State};
use axum::http::{HeaderName, Method, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::get;
use axum::{Form, Router};
use maud::Markup;
use tokio::net::TcpListener;

use self::fields::{Fields, link};
use self::submissions::Submissions;
use self::view::{Download, Notice, View};
use crate::base::error::{Code, Context, Error, Result, blocking};
use crate::base::util::is_same_secret;
use crate::node::steward::control::act;
use crate::node::steward::{Action, Status};

/// The longest form holds a receipt.
const MAX_FORM_BYTES: usize = 1 << 20;
const HEADERS: [(HeaderName, &str); 4] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'none'; style-src 'self'; form-action 'self'; frame-ancestors 'none'; \
         base-uri 'none'",
    ),
    (header::REFERRER_POLICY, "no-referrer"),
    (header::CACHE_CONTROL, "no-store"),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
];

pub struct Console {
    pub url: String,
    listener: TcpListener,
    server: Arc<Server>,
}

struct Server {
    home: PathBuf,
    /// It is in the path, since a cookie would go to every other port of this machine too.
    token: String,
    submissions: Submissions,
}

type Show = fn(&View) -> Result<Markup>;
/// Does what a form asks, and says in sentences what was done.
type Change = fn(&Path, &Fields) -> Result<String>;

enum Route {
    Page(Show, Option<Change>),
    File(fn(&Path, &Fields) -> Result<Download>),
}

fn route(name: &str) -> Option<Route> {
    Some(match name {
        "" => Route::Page(queue::show, Some(queue::change)),
        "review" => Route::Page(review::show, Some(review::change)),
        "agents" => Route::Page(agents::show, Some(agents::change)),
        "budgets" => Route::Page(budgets::show, Some(budgets::change)),
        "history" => Route::Page(history::show, None),
        "entry" => Route::Page(entry::show, Some(entry::change)),
        "node" => Route::Page(node::show, Some(node::change)),
        "waiting-logic" => Route::File(review::logic_file),
        "waiting-output" => Route::File(review::output_file),
        "entry-output" => Route::File(entry::output_file),
        "history.csv" => Route::File(history::csv_file),
        "opening.json" => Route::File(node::opening_file),
        _ => return None,
    })
}

impl Console {
    pub async fn bind(home: PathBuf, address: SocketAddr) -> Result<Self> {
        if !address.ip().is_loopback() {
            return Err(Error::usage(
                "the console listens on loopback only; reach it from elsewhere with `ssh -L`",
            ));
        }
        let folder = home.clone();
        blocking(move || act::<Status>(&folder, Action::Status)).await?;
        let listener = TcpListener::bind(address)
            .await
            .context(format_args!("cannot listen on {address}"))?;
        let address = listener.local_addr().context("cannot tell the port")?;
        let token = hex::encode(rand::random::<[u8; 16]>());
        Ok(Self {
            url: format!("http://{address}/{token}/"),
            listener,
            server: Arc::new(Server {
                home,
                token,
                submissions: Submissions::default(),
            }),
        })
    }

    pub async fn serve(self) -> Result<()> {
        let style = (
            [(header::CONTENT_TYPE, "text/css")],
            include_str!("style.css"),
        );
        let guard = middleware::from_fn_with_state(Arc::clone(&self.server), guard);
        let router = Router::new()
            .route("/{token}/", get(respond).post(respond))
            .route("/{token}/{page}", get(respond).post(respond))
            .route("/{token}/style.css", get(style))
            .layer(DefaultBodyLimit::max(MAX_FORM_BYTES))
            .layer(guard)
            .with_state(self.server);
        axum::serve(self.listener, router)
            .await
            .context("the console stopped")
    }
}

async fn guard(State(server): State<Arc<Server>>, request: Request, next: Next) -> Response {
    let shown = request.uri().path().split('/').nth(1).unwrap_or_default();
    if !is_same_secret(shown, &server.token) {
        let text = "open the address that `liop console` printed";
        return (StatusCode::UNAUTHORIZED, HEADERS, text).into_response();
    }
    let site = request.headers().get("sec-fetch-site");
    if request.method() == Method::POST && site.is_some_and(|site| site != "same-origin") {
        let text = "the console takes forms only from its own pages";
        return (StatusCode::FORBIDDEN, HEADERS, text).into_response();
    }
    (HEADERS, next.run(request).await).into_response()
}

async fn respond(
    State(server): State<Arc<Server>>,
    method: Method,
    extract::Path(parts): extract::Path<Vec<String>>,
    Form(fields): Form<Fields>,
) -> Response {
    let name = parts.get(1).cloned().unwrap_or_default();
    let response = blocking(move || server.respond(&method, &name, &fields)).await;
    response
        .unwrap_or_else(|error| (status_of(&error), Html(view::failure(&error))).into_response())
}

impl Server {
    fn respond(&self, method: &Method, name: &str, fields: &Fields) -> Result<Response> {
        match (route(name), *method == Method::POST) {
            (Some(Route::Page(show, _)), false) => {
                let notice = self.submissions.outcome(fields.text("done"));
                self.page(name, show, fields, notice.map(Notice::Done))
            }
            (Some(Route::Page(show, Some(change))), true) => {
                match self.submissions.once(fields, || change(&self.home, fields)) {
                    Ok(done) => Ok(back_to(name, fields, &done)),
                    // The page comes back with what was typed into it.
                    Err(error) => self
                        .page(name, show, fields, Some(Notice::Failed(error.clone())))
                        .map_err(|_| error),
                }
            }
            (Some(Route::File(fetch)), false) => Ok(attachment(fetch(&self.home, fields)?)),
            _ => Err(Error::new(Code::NotFound, "there is no such page")),
        }
    }

    fn page(
        &self,
        name: &str,
        show: Show,
        fields: &Fields,
        notice: Option<Notice>,
    ) -> Result<Response> {
        let mut status = match &notice {
            Some(Notice::Failed(_)) => StatusCode::BAD_REQUEST,
            _ => StatusCode::OK,
        };
        let view = View::new(&self.home, name, fields, notice)?;
        let body = show(&view).unwrap_or_else(|error| {
            status = status_of(&error);
            view::alert(&error)
        });
        Ok((status, Html(view.frame(&body))).into_response())
    }
}

/// After a change the browser shows the same subject again, and never the next one.
fn back_to(page: &str, fields: &Fields, done: &str) -> Response {
    let query = [
        ("id", fields.text("id")),
        ("seq", fields.text("seq")),
        ("whose", fields.text("whose")),
        ("done", done),
    ];
    Redirect::to(&link(page, &query)).into_response()
}

fn attachment(file: Download) -> Response {
    let disposition = format!("attachment; filename=\"{}\"", file.name);
    let headers = [
        (header::CONTENT_TYPE, "application/octet-stream".into()),
        (header::CONTENT_DISPOSITION, disposition),
    ];
    (headers, file.bytes).into_response()
}

fn status_of(error: &Error) -> StatusCode {
    match error.code() {
        Code::Usage => StatusCode::BAD_REQUEST,
        Code::NotFound => StatusCode::NOT_FOUND,
        _ => StatusCode::INTERNAL_SERVER_ERROR,
    }
}
