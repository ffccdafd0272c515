//! A TCP proxy on loopback that can cut or stall what passes through it.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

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

/// Servers tell clients each other's addresses, and clients would go there next. So a proxy puts
/// proxies' ports in their place. Both have five digits, which keeps every length as it was.
#[derive(Clone, Default)]
pub struct Rewrite {
    replacements: Arc<[(Vec<u8>, Vec<u8>)]>,
    /// Answers start with their length, so each can be rewritten whole.
    framed: bool,
}

/// Stands in front of all the ports of one store.
pub struct Proxy {
    flow: watch::Sender<Flow>,
    /// Each server's port, and the proxy's own for it.
    ports: Vec<(u16, u16)>,
    writes: Arc<AtomicUsize>,
    _listeners: Vec<AbortOnDropHandle<()>>,
}

impl Proxy {
    /// Points a setting of the site, for the processes started from now on, at a new proxy.
    pub async fn before(site: &mut Site, key: &str) -> Self {
        let broker = |port: u16| [&b"127.0.0.1\0\0"[..], &port.to_be_bytes()].concat();
        Self::for_setting(site, key, |ports| match key {
            "KAFKA__BROKERS" => Rewrite {
                replacements: ports.iter().map(|(real, own)| (broker(*real), broker(*own))).collect(),
                framed: true,
            },
            _ => Rewrite::default(),
        })
        .await
    }

    /// Sentinels that send their clients to another proxy's servers.
    pub async fn before_sentinels(site: &mut Site, servers: &Self) -> Self {
        let text = |port: &u16| format!("\r\n{port}\r\n").into_bytes();
        let replacements = servers.ports.iter().map(|(real, own)| (text(real), text(own))).collect();
        Self::for_setting(site, "REDIS__SENTINELS", |_| Rewrite { replacements, framed: false }).await
    }

    async fn for_setting(site: &mut Site, key: &str, rewrite: impl FnOnce(&[(u16, u16)]) -> Rewrite) -> Self {
        let setting = site.direct[&format!("DOORBUSTER_{key}")].clone();
        let port_of = |rest: &str| rest.split(|c: char| !c.is_ascii_digit()).next().unwrap().parse().unwrap();
        let proxy =
            Self::in_front_of(&setting.split("127.0.0.1:").skip(1).map(port_of).collect::<Vec<_>>(), rewrite).await;
        let replace = |setting: String, (real, own): &(u16, u16)| {
            setting.replace(&format!("127.0.0.1:{real}"), &format!("127.0.0.1:{own}"))
        };
        site.set(key, proxy.ports.iter().fold(setting, replace));
        proxy
    }

    pub async fn in_front_of(ports: &[u16], rewrite: impl FnOnce(&[(u16, u16)]) -> Rewrite) -> Self {
        let ports: Vec<_> = ports.iter().map(|port| (*port, servers::free_port())).collect();
        let (flow, rewrite, mut listeners) = (watch::Sender::new(Flow::Open), rewrite(&ports), Vec::new());
        let writes = Arc::<AtomicUsize>::default();
        for (target, own) in ports.iter().copied() {
            let (listener, flow, rewrite) =
                (TcpListener::bind(("127.0.0.1", own)).await.unwrap(), flow.subscribe(), rewrite.clone());
            let writes = writes.clone();
            listeners.push(AbortOnDropHandle::new(tokio::spawn(async move {
                while let Ok((client, _)) = listener.accept().await {
                    tokio::spawn(relay(client, target, flow.clone(), rewrite.clone(), writes.clone()));
                }
            })));
        }
        Self { flow, ports, writes, _listeners: listeners }
    }

    /// How often clients have sent something.
    pub fn writes(&self) -> usize {
        self.writes.load(Ordering::Relaxed)
    }

    pub fn set(&self, flow: Flow) {
        self.flow.send_replace(flow);
    }
}

async fn relay(
    client: TcpStream,
    target: u16,
    flow: watch::Receiver<Flow>,
    rewrite: Rewrite,
    writes: Arc<AtomicUsize>,
) -> std::io::Result<()> {
    let server = TcpStream::connect(("127.0.0.1", target)).await?;
    client.set_nodelay(true).and(server.set_nodelay(true))?;
    let ((from_client, to_client), (from_server, to_server)) = (client.into_split(), server.into_split());
    let (mut cut, uncounted) = (flow.clone(), AtomicUsize::new(0));
    tokio::select! {
        biased;
        _ = async { drop(cut.wait_for(|flow| *flow == Flow::Cut).await) } => Ok(()),
        ended = pump(from_client, to_server, flow.clone(), &[Flow::Open, Flow::Deaf], Rewrite::default(), &writes) => ended,
        ended = pump(from_server, to_client, flow, &[Flow::Open], rewrite, &uncounted) => ended,
    }
}

async fn pump(
    mut from: OwnedReadHalf,
    mut to: OwnedWriteHalf,
    mut flow: watch::Receiver<Flow>,
    passing: &[Flow],
    rewrite: Rewrite,
    count: &AtomicUsize,
) -> std::io::Result<()> {
    let mut bytes = Vec::with_capacity(65_536);
    loop {
        bytes.clear();
        if rewrite.framed {
            let length = from.read_u32().await?;
            bytes.extend(length.to_be_bytes());
            (&mut from).take(length.into()).read_to_end(&mut bytes).await?;
        } else if from.read_buf(&mut bytes).await? == 0 {
            return Ok(());
        }
        for (real, own) in rewrite.replacements.iter() {
            for at in memchr::memmem::find_iter(&bytes, real).collect::<Vec<_>>() {
                bytes[at..at + own.len()].copy_from_slice(own);
            }
        }
        count.fetch_add(1, Ordering::Relaxed);
        drop(flow.wait_for(|flow| passing.contains(flow)).await);
        to.write_all(&bytes).await?;
    }
}
