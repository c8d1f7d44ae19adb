//! Serves the bridge over Streamable HTTP, behind a bearer token.

use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::{ConnectInfo, Request, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::serve::{Listener, ListenerExt};
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::streamable_http_server::{
    SessionId, SessionManager, StreamableHttpServerConfig, StreamableHttpService,
};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Mutex;
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

use super::bridge::Bridge;
use crate::base::error::{Context, Result};
use crate::base::tls::Tls;
use crate::base::util::is_same_secret;

const MAX_SESSIONS_PER_IP: usize = 10;
const MAX_BODY_BYTES: usize = 1 << 20;
const MAX_HANDSHAKES: usize = 256;
const HANDSHAKE_TIME: Duration = Duration::from_secs(10);
const LOOPBACK: [&str; 3] = ["localhost", "127.0.0.1", "[::1]"];

pub struct HttpSettings {
    pub address: SocketAddr,
    pub token: String,
    pub tls: Tls,
    /// Beside those of loopback.
    pub hosts: Vec<String>,
    pub origins: Vec<String>,
    pub idle: Duration,
}

/// A bridge with its port open.
pub struct Http {
    pub url: String,
    listener: TcpListener,
    tls: Tls,
    gate: Arc<Gate>,
}

/// What each request passes: the check of its token, and the count of sessions.
struct Gate {
    service: StreamableHttpService<Bridge, LocalSessionManager>,
    sessions: Arc<LocalSessionManager>,
    owners: Mutex<HashMap<SessionId, IpAddr>>,
    token: String,
}

/// Shakes hands with several clients at once, so that a slow one holds up no other.
struct TlsListener {
    tcp: TcpListener,
    acceptor: TlsAcceptor,
    handshakes: JoinSet<Option<(TlsStream<TcpStream>, SocketAddr)>>,
}

impl Http {
    pub async fn bind(bridge: Bridge, settings: HttpSettings) -> Result<Self> {
        let HttpSettings {
            address,
            token,
            tls,
            hosts,
            origins,
            idle,
        } = settings;
        let listener = TcpListener::bind(address)
            .await
            .context(format_args!("cannot listen on {address}"))?;
        let address = listener.local_addr().context("cannot tell the port")?;
        let own_origins = LOOPBACK
            .iter()
            .flat_map(|host| ["http", "https"].map(|scheme| format!("{scheme}://{host}:*")));
        let config = StreamableHttpServerConfig::default()
            .with_allowed_hosts(
                LOOPBACK
                    .map(String::from)
                    .into_iter()
                    .chain([address.to_string()])
                    .chain(hosts),
            )
            .with_allowed_origins(own_origins.chain(origins))
            .with_max_request_body_bytes(MAX_BODY_BYTES);
        let mut sessions = LocalSessionManager::default();
        sessions.session_config.keep_alive = Some(idle);
        let sessions = Arc::new(sessions);
        let service =
            StreamableHttpService::new(move || Ok(bridge.clone()), Arc::clone(&sessions), config);
        let gate = Arc::new(Gate {
            service,
            sessions,
            owners: Mutex::default(),
            token,
        });
        let scheme = match tls.server {
            Some(_) => "https",
            None => "http",
        };
        let url = format!("{scheme}://{address}/mcp");
        Ok(Self {
            url,
            listener,
            tls,
            gate,
        })
    }

    pub async fn serve(self) -> Result<()> {
        let router = axum::Router::new()
            .route("/mcp", axum::routing::any(enter))
            .with_state(self.gate);
        let service = router.into_make_service_with_connect_info::<SocketAddr>();
        let served = match self.tls.server {
            Some(config) => {
                let listener = TlsListener {
                    tcp: self.listener,
                    acceptor: config.into(),
                    handshakes: JoinSet::new(),
                };
                axum::serve(
                    listener.tap_io(|stream| _ = stream.get_ref().0.set_nodelay(true)),
                    service,
                )
                .await
            }
            None => {
                axum::serve(
                    self.listener.tap_io(|stream| _ = stream.set_nodelay(true)),
                    service,
                )
                .await
            }
        };
        served.context("the HTTP server stopped")
    }
}

async fn enter(
    State(gate): State<Arc<Gate>>,
    ConnectInfo(client): ConnectInfo<SocketAddr>,
    request: Request,
) -> Response {
    let credentials = request
        .headers()
        .get(header::AUTHORIZATION)
        .and_then(|value| value.to_str().ok()?.split_once(' '));
    let token = credentials
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        .map(|(_, token)| token.trim());
    if !token.is_some_and(|token| is_same_secret(token, &gate.token)) {
        let told = "send `Authorization: Bearer TOKEN`, with ZERO_TRUST_TOKEN or the token that \
                    liop mcp printed";
        return (
            StatusCode::UNAUTHORIZED,
            [(header::WWW_AUTHENTICATE, "Bearer")],
            told,
        )
            .into_response();
    }
    let response = gate.service.handle(request).await;
    match response
        .headers()
        .get("mcp-session-id")
        .and_then(|id| id.to_str().ok())
    {
        Some(id) if !gate.count(id.into(), client.ip()).await => {
            let told = format!(
                "an address has at most {MAX_SESSIONS_PER_IP} sessions; close one, or let one \
                 expire"
            );
            (StatusCode::TOO_MANY_REQUESTS, told).into_response()
        }
        _ => response.map(Body::new),
    }
}

impl Gate {
    /// Counts a session against its address. One too many is closed.
    async fn count(&self, id: SessionId, client: IpAddr) -> bool {
        let mut owners = self.owners.lock().await;
        let open = self.sessions.sessions.read().await;
        owners.retain(|other, _| open.contains_key(other) && *other != id);
        drop(open);
        if owners.values().filter(|owner| **owner == client).count() >= MAX_SESSIONS_PER_IP {
            _ = self.sessions.close_session(&id).await;
            return false;
        }
        owners.insert(id, client);
        true
    }
}

impl Listener for TlsListener {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            let has_room = self.handshakes.len() < MAX_HANDSHAKES;
            tokio::select! {
                (stream, client) = Listener::accept(&mut self.tcp), if has_room => {
                    let handshake = timeout(HANDSHAKE_TIME, self.acceptor.accept(stream));
                    self.handshakes.spawn(async move {
                        let stream = handshake.await.ok()?.ok()?;
                        Some((stream, client))
                    });
                }
                Some(done) = self.handshakes.join_next() => {
                    if let Ok(Some(connection)) = done {
                        return connection;
                    }
                }
            }
        }
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.tcp.local_addr()
    }
}
