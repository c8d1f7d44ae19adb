//! WebSocket over TLS. libp2p's own cannot ask for a client certificate, or show one.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use futures::{AsyncRead, AsyncWrite};
use futures_rustls::{TlsAcceptor, TlsConnector, TlsStream};
use libp2p::core::ConnectedPoint;
use libp2p::core::transport::{DialOpts, ListenerId, TransportError, TransportEvent};
use libp2p::multiaddr::Protocol;
use libp2p::{Multiaddr, Transport};
use rustls::pki_types::ServerName;

use crate::base::tls::Tls;

/// Gives `/tls/ws` addresses, as `/ws` ones, to a WebSocket transport that has TLS beneath it.
pub struct Wss<T>(pub T);

pub async fn handshake<S>(tls: Tls, stream: S, end: ConnectedPoint) -> io::Result<TlsStream<S>>
where
    S: AsyncRead + AsyncWrite + Unpin,
{
    let ConnectedPoint::Dialer { address, .. } = end else {
        let server = tls
            .server
            .ok_or_else(|| io::Error::other("this node has no certificate"))?;
        return TlsAcceptor::from(server)
            .accept(stream)
            .await
            .map(Into::into);
    };
    let name = match address.iter().next() {
        Some(Protocol::Ip4(ip)) => ServerName::from(ip),
        Some(Protocol::Ip6(ip)) => ServerName::from(ip),
        Some(Protocol::Dns(host) | Protocol::Dns4(host) | Protocol::Dns6(host)) => {
            host.into_owned().try_into().map_err(io::Error::other)?
        }
        _ => return Err(io::Error::other("the address names no host")),
    };
    TlsConnector::from(tls.client().map_err(io::Error::other)?)
        .connect(name, stream)
        .await
        .map(Into::into)
}

/// `address` without its TLS, if it has any.
pub fn without_tls(address: &Multiaddr) -> Option<Multiaddr> {
    let mut bare = Multiaddr::empty();
    for part in address {
        match part {
            Protocol::Tls => {}
            Protocol::Wss(path) => bare.push(Protocol::Ws(path)),
            other => bare.push(other),
        }
    }
    (bare != *address).then_some(bare)
}

fn with_tls(address: &Multiaddr) -> Multiaddr {
    let mut secured = Multiaddr::empty();
    for part in address {
        if matches!(part, Protocol::Ws(_)) {
            secured.push(Protocol::Tls);
        }
        secured.push(part);
    }
    secured
}

impl<T: Transport + Unpin> Transport for Wss<T> {
    type Output = T::Output;
    type Error = T::Error;
    type ListenerUpgrade = T::ListenerUpgrade;
    type Dial = T::Dial;

    fn listen_on(
        &mut self,
        id: ListenerId,
        address: Multiaddr,
    ) -> Result<(), TransportError<T::Error>> {
        let inner = without_tls(&address)
            .ok_or_else(|| TransportError::MultiaddrNotSupported(address.clone()))?;
        self.0
            .listen_on(id, inner)
            .map_err(|error| as_asked(error, address))
    }

    fn remove_listener(&mut self, id: ListenerId) -> bool {
        self.0.remove_listener(id)
    }

    fn dial(
        &mut self,
        address: Multiaddr,
        options: DialOpts,
    ) -> Result<T::Dial, TransportError<T::Error>> {
        let inner = without_tls(&address)
            .ok_or_else(|| TransportError::MultiaddrNotSupported(address.clone()))?;
        self.0
            .dial(inner, options)
            .map_err(|error| as_asked(error, address))
    }

    fn poll(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<TransportEvent<T::ListenerUpgrade, T::Error>> {
        Pin::new(&mut self.0).poll(context).map(|mut event| {
            if let TransportEvent::NewAddress { listen_addr, .. }
            | TransportEvent::AddressExpired { listen_addr, .. } = &mut event
            {
                *listen_addr = with_tls(listen_addr);
            }
            event
        })
    }
}

/// The next transport is tried with the address in this error, and must not get it stripped of its
/// TLS.
fn as_asked<E>(error: TransportError<E>, address: Multiaddr) -> TransportError<E> {
    match error {
        TransportError::MultiaddrNotSupported(_) => TransportError::MultiaddrNotSupported(address),
        other => other,
    }
}
