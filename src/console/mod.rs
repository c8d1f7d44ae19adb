//! The steward's console: one page on loopback, with no script, whose address holds its token.

mod page;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, Path, Request, State};
use axum::http::{HeaderName, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use axum::{Form, Router};
use serde::Deserialize;
use serde_json::Value;
use tokio::net::TcpListener;

use crate::base::error::{Context, Error, Result, blocking};
use crate::base::keys::parse_peer;
use crate::base::util::{is_same_secret, unix_millis};
use crate::node::admission::Grant;
use crate::node::audit::Folder;
use crate::node::steward::control::act;
use crate::node::steward::{Action, Status};
use crate::node::steward::{Decision, Verdict, Widening};

const MAX_FORM_BYTES: usize = 16 << 10;
const HEADERS: [(HeaderName, &str); 4] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'none'; style-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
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
}

/// The fields of all the page's forms.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Fields {
    subject: String,
    dataset: String,
    label: String,
    days: String,
    seen: String,
}

impl Console {
    pub async fn bind(home: PathBuf, address: SocketAddr) -> Result<Self> {
        if !address.ip().is_loopback() {
            return Err(Error::usage(
                "the console listens on loopback only; reach it from elsewhere with `ssh -L`",
            ));
        }
        let server = Arc::new(Server {
            home,
            token: hex::encode(rand::random::<[u8; 16]>()),
        });
        server
            .run(|server| act::<Status>(&server.home, Action::Status))
            .await?;
        let listener = TcpListener::bind(address)
            .await
            .context(format_args!("cannot listen on {address}"))?;
        let url = format!(
            "http://{}/{}/",
            listener.local_addr().context("cannot tell the port")?,
            server.token
        );
        Ok(Self {
            url,
            listener,
            server,
        })
    }

    pub async fn serve(self) -> Result<()> {
        let style = async || {
            (
                [(header::CONTENT_TYPE, "text/css")],
                include_str!("style.css"),
            )
        };
        let router = Router::new()
            .route("/{token}/", get(show))
            .route("/{token}/style.css", get(style))
            .route("/{token}/{action}", post(change))
            .layer(DefaultBodyLimit::max(MAX_FORM_BYTES))
            .layer(middleware::from_fn_with_state(
                Arc::clone(&self.server),
                guard,
            ))
            .with_state(self.server);
        axum::serve(self.listener, router)
            .await
            .context("the console stopped")
    }
}

impl Server {
    async fn run<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let server = Arc::clone(self);
        blocking(move || work(&server)).await
    }
}

async fn guard(State(server): State<Arc<Server>>, request: Request, next: Next) -> Response {
    let shown = request.uri().path().split('/').nth(1).unwrap_or_default();
    if !is_same_secret(shown, &server.token) {
        return (
            StatusCode::UNAUTHORIZED,
            HEADERS,
            "open the address that `liop console` printed",
        )
            .into_response();
    }
    (HEADERS, next.run(request).await).into_response()
}

async fn show(State(server): State<Arc<Server>>) -> Response {
    let page = server.run(|server| {
        let budgets: Vec<_> = act(
            &server.home,
            Action::Budgets {
                agent: None,
                dataset: None,
            },
        )?;
        page::console(
            &act(&server.home, Action::Status)?,
            &budgets,
            &Folder::of(&server.home),
        )
    });
    page.await.map_or_else(
        |error| failure(StatusCode::INTERNAL_SERVER_ERROR, &error),
        |page| Html(page).into_response(),
    )
}

async fn change(
    State(server): State<Arc<Server>>,
    Path((_, action)): Path<(String, String)>,
    Form(fields): Form<Fields>,
) -> Response {
    match server
        .run(move |server| act::<Value>(&server.home, fields.action(&action)?))
        .await
    {
        Ok(_) => Redirect::to("./").into_response(),
        Err(error) => failure(StatusCode::BAD_REQUEST, &error),
    }
}

fn failure(status: StatusCode, error: &Error) -> Response {
    (status, Html(page::failure(error))).into_response()
}

impl Fields {
    fn action(self, name: &str) -> Result<Action> {
        let [dataset, label, days] =
            [self.dataset, self.label, self.days].map(|text| (!text.is_empty()).then_some(text));
        let days = days
            .map(|days| {
                days.parse::<u16>()
                    .map_err(|_| Error::usage("give the days as a whole number"))
            })
            .transpose()?;
        let expires = days.map(|days| unix_millis() + u64::from(days) * 86_400_000);
        Ok(match name {
            "allow" | "revoke" => Action::Grant(Grant {
                agent: parse_peer(&self.subject)?,
                dataset,
                allowed: name == "allow",
                trusted: false,
                label,
                expires,
            }),
            "approve" | "reject" => Action::Decide(Decision {
                id: self.subject,
                dataset,
                verdict: if name == "approve" {
                    Verdict::Release(Widening::default())
                } else {
                    Verdict::Refuse
                },
                seen: Some(self.seen),
            }),
            _ => return Err(Error::usage("there is no such action")),
        })
    }
}
