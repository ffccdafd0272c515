//! MySQL or MariaDB. Durability settings stay at the server's defaults.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use crate::install::{MARIADB, MYSQL, on_path};
use crate::process::run;
use crate::stack::Plan;
use crate::{Flavor, Server, free_port, secret};

pub fn prepare(plan: &mut Plan) -> Result<()> {
    let program = match plan.topology.flavor {
        // MariaDB answers to `mysqld` too, and serves where MySQL itself cannot be had.
        Flavor::RedisAndMysql if on_path("micromamba").is_none() => MYSQL.find()?,
        Flavor::RedisAndMysql => MYSQL.find_where(|program| !is_mariadb(program))?,
        Flavor::ValkeyAndMariadb => MARIADB.find()?,
    };
    let dir = plan.dir.display();
    let mut args = vec!["--no-defaults".to_owned(), format!("--datadir={dir}/mysql-data")];
    if nix::unistd::geteuid().is_root() {
        args.push("--user=root".into());
    }
    if is_mariadb(&program) {
        let installer = on_path("mariadb-install-db").context("mariadb-install-db is not on PATH")?;
        run(Command::new(installer).args(&args).args(["--skip-test-db", "--skip-name-resolve"]))?;
        args.push("--innodb-log-file-size=512M".into());
    } else {
        run(Command::new(&program).args(&args).arg("--initialize-insecure"))?;
        args.extend(["--mysqlx=OFF".into(), "--innodb-redo-log-capacity=1G".into()]);
    }

    let (port, password) = (free_port(), secret());
    let tls = if plan.certificates.is_some() { " REQUIRE SSL" } else { "" };
    let accounts = format!(
        "ALTER USER 'root'@'localhost' IDENTIFIED BY '{password}';\n\
         CREATE USER IF NOT EXISTS 'doorbuster'@'127.0.0.1' IDENTIFIED BY '{password}'{tls};\n\
         GRANT ALL ON *.* TO 'doorbuster'@'127.0.0.1';\n\
         CREATE DATABASE IF NOT EXISTS doorbuster;\n"
    );
    fs::write(plan.dir.join("mysql-init.sql"), accounts)?;
    args.extend([format!("--init-file={dir}/mysql-init.sql"), format!("--port={port}")]);
    // The socket's path is relative because an absolute one may exceed the system's limit.
    let fixed = "--bind-address=127.0.0.1 --socket=mysql.sock --skip-name-resolve --max-connections=500 \
                 --innodb-buffer-pool-size=1G";
    args.extend(fixed.split(' ').map(String::from));
    let mut url = format!("mysql://doorbuster:{password}@127.0.0.1:{port}/doorbuster");
    if let Some(certificates) = &plan.certificates {
        args.extend([format!("--ssl-cert={}", certificates.certificate), format!("--ssl-key={}", certificates.key)]);
        url += &format!("?ssl-mode=verify_identity&ssl-ca={}", certificates.authority);
    }
    let server = Server::new("mysql", &plan.dir, &program, args, port);
    plan.servers.push(Server { ready_line: Some("ready for connections".into()), ..server });
    plan.set("MYSQL__URL", url);
    Ok(())
}

fn is_mariadb(program: &Path) -> bool {
    run(Command::new(program).arg("--version")).is_ok_and(|version| version.contains("MariaDB"))
}
