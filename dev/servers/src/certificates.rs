//! A throwaway certificate authority, and one certificate for every server on loopback.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Result;

use crate::install::OPENSSL;
use crate::process::run;

pub struct Certificates {
    pub authority: String,
    pub certificate: String,
    pub key: String,
    /// Key and certificate in one file, as Kafka wants them.
    pub bundle: String,
}

pub fn create(dir: &Path) -> Result<Certificates> {
    let openssl = OPENSSL.find()?;
    let request = |args: &str| {
        let common = "req -x509 -newkey rsa:2048 -nodes -days 365".split(' ');
        run(Command::new(&openssl).current_dir(dir).args(common).args(args.split(' ')))
    };
    request("-subj /CN=doorbuster-dev -keyout ca.key -out ca.pem")?;
    request(
        "-subj /CN=localhost -keyout server.key -out server.pem -CA ca.pem -CAkey ca.key \
         -addext subjectAltName=DNS:localhost,IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
    )?;
    let path = |name: &str| dir.join(name).display().to_string();
    fs::write(path("bundle.pem"), [fs::read(path("server.key"))?, fs::read(path("server.pem"))?].concat())?;
    Ok(Certificates {
        authority: path("ca.pem"),
        certificate: path("server.pem"),
        key: path("server.key"),
        bundle: path("bundle.pem"),
    })
}
