//! A TCP proxy on loopback that can cut or stall what passes through it.

use std::sync::Arc;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use crate::site::Site;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flow {
    Open,
    /// Connections are closed, new ones too.
    Cut,
    /// Nothing passes until it opens again, and then everything does.
    Stalled,
    /// Requests pass, and answers are held.
    Deaf,
}

/// Stands in front of all the ports of one store.
pub struct Proxy {
    flow: watch::Sender<Flow>,
    _listeners: Vec<AbortOnDropHandle<()>>,
}

impl Proxy {
    /// Points a setting of the site, for the processes started from now on, at a new proxy.
    pub async fn before(site: &mut Site, key: &str) -> Self {
        let mut setting = site.direct[&format!("DOORBUSTER_{key}")].clone();
        let port_of = |rest: &str| rest.split(|c: char| !c.is_ascii_digit()).next().unwrap().parse().unwrap();
        let ports: Arc<[(u16, u16)]> =
            setting.split("127.0.0.1:").skip(1).map(|rest| (port_of(rest), servers::free_port())).collect();
        let (flow, mut listeners) = (watch::Sender::new(Flow::Open), Vec::new());
        for (target, own) in ports.iter().copied() {
            setting = setting.replace(&format!("127.0.0.1:{target}"), &format!("127.0.0.1:{own}"));
            let (listener, flow) = (TcpListener::bind(("127.0.0.1", own)).await.unwrap(), flow.subscribe());
            let brokers = key.starts_with("KAFKA").then(|| ports.clone());
            listeners.push(AbortOnDropHandle::new(tokio::spawn(async move {
                while let Ok((client, _)) = listener.accept().await {
                    tokio::spawn(relay(client, target, flow.clone(), brokers.clone()));
                }
            })));
        }
        site.set(key, setting);
        Self { flow, _listeners: listeners }
    }

    pub fn set(&self, flow: Flow) {
        self.flow.send_replace(flow);
    }
}

async fn relay(
    client: TcpStream,
    target: u16,
    flow: watch::Receiver<Flow>,
    brokers: Option<Arc<[(u16, u16)]>>,
) -> std::io::Result<()> {
    let server = TcpStream::connect(("127.0.0.1", target)).await?;
    client.set_nodelay(true).and(server.set_nodelay(true))?;
    let ((from_client, to_client), (from_server, to_server)) = (client.into_split(), server.into_split());
    let mut cut = flow.clone();
    tokio::select! {
        biased;
        _ = async { drop(cut.wait_for(|flow| *flow == Flow::Cut).await) } => Ok(()),
        ended = pump(from_client, to_server, flow.clone(), &[Flow::Open, Flow::Deaf], None) => ended,
        ended = pump(from_server, to_client, flow, &[Flow::Open], brokers) => ended,
    }
}

async fn pump(
    mut from: OwnedReadHalf,
    mut to: OwnedWriteHalf,
    mut flow: watch::Receiver<Flow>,
    passing: &[Flow],
    brokers: Option<Arc<[(u16, u16)]>>,
) -> std::io::Result<()> {
    let mut bytes = Vec::with_capacity(65_536);
    loop {
        bytes.clear();
        if let Some(brokers) = &brokers {
            let length = from.read_u32().await?;
            bytes.extend(length.to_be_bytes());
            (&mut from).take(length.into()).read_to_end(&mut bytes).await?;
            advertise_proxies(&mut bytes, brokers);
        } else if from.read_buf(&mut bytes).await? == 0 {
            return Ok(());
        }
        drop(flow.wait_for(|flow| passing.contains(flow)).await);
        to.write_all(&bytes).await?;
    }
}

/// A broker tells clients its own address, a host followed by a port, and they would go there next.
fn advertise_proxies(response: &mut [u8], brokers: &[(u16, u16)]) {
    const HOST: &[u8] = b"127.0.0.1\0\0";
    for at in 0..response.len().saturating_sub(HOST.len() + 1) {
        if response[at] == HOST[0] && response[at..].starts_with(HOST) {
            let port = &mut response[at + HOST.len()..][..2];
            if let Some((_, own)) = brokers.iter().find(|(target, _)| *port == target.to_be_bytes()) {
                port.copy_from_slice(&own.to_be_bytes());
            }
        }
    }
}
