//! A query to PostgreSQL, in a read-only transaction. Credentials come from the environment alone.

use std::env::var;
use std::time::Duration;

use postgres::config::{Host, SslMode};
use postgres::types::Type;
use postgres::{Client, Config};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::base::error::{Context, Error, Result};
use crate::base::tls::TlsFiles;
use crate::node::sources::sheet::Sheet;

const CONNECT_TIME: Duration = Duration::from_secs(10);
const SPELLING: &str = "BEGIN READ ONLY; SET LOCAL datestyle = 'ISO'; SET LOCAL timezone = 'UTC'; SET LOCAL extra_float_digits = 3";

pub fn read(sql: &str, url_env: Option<&str>, sheet: &mut Sheet) -> Result<()> {
    let mut client = connect(url_env)?;
    let sql = sql.trim().trim_end_matches(';');
    client
        .batch_execute(SPELLING)
        .map_err(told("cannot start a transaction"))?;
    let statement = client.prepare(sql).map_err(told("the `query` failed"))?;
    statement
        .columns()
        .iter()
        .try_for_each(|column| sheet.add_column(column.name()).map(drop))?;
    // The first column keeps a row of one null from being a blank line.
    let copy = format!("COPY (SELECT 0, * FROM ({sql}\n) AS liop) TO STDOUT (FORMAT csv)");
    let rows = client.copy_out(&copy).map_err(told("the `query` failed"))?;
    let mut rows = csv::ReaderBuilder::new()
        .has_headers(false)
        .from_reader(rows);
    let mut row = csv::StringRecord::new();
    while rows
        .read_record(&mut row)
        .context("the `query` broke off; the server's log says why")?
    {
        for (at, (cell, column)) in row.iter().skip(1).zip(statement.columns()).enumerate() {
            match (column.type_(), cell) {
                (&Type::BOOL, "t") => sheet.text(at, "true"),
                (&Type::BOOL, "f") => sheet.text(at, "false"),
                (&Type::FLOAT4 | &Type::FLOAT8 | &Type::NUMERIC, _) => sheet.digits(at, cell),
                _ => sheet.text(at, cell),
            }
        }
        sheet.end_rows(1)?;
    }
    Ok(())
}

fn connect(url_env: Option<&str>) -> Result<Client> {
    let name = url_env.unwrap_or("DATABASE_URL");
    let mut config = match var(name) {
        // Every certificate is verified here, which is what libpq calls `verify-full`.
        Ok(url) => url
            .replace("sslmode=verify-full", "sslmode=require")
            .parse()
            .map_err(told(&format!("cannot read ${name}")))?,
        Err(_) if url_env.is_none() && var("PGHOST").is_ok() => Config::new(),
        Err(_) => {
            return Err(Error::local(format!(
                "set ${name} to the server's URL, such as postgres://user@host/database"
            )));
        }
    };
    fill_from_environment(&mut config)?;
    let ca = var("PGSSLROOTCERT").ok().map(Into::into);
    let is_local = |host: &Host| match host {
        Host::Tcp(host) => {
            host == "localhost"
                || host
                    .parse()
                    .is_ok_and(|ip: std::net::IpAddr| ip.is_loopback())
        }
        Host::Unix(_) => true,
    };
    // libpq's default falls back to plain text. Here only a server on this machine goes without TLS unasked.
    if config.get_ssl_mode() == SslMode::Prefer {
        let local = config.get_hosts().iter().all(is_local)
            && config.get_hostaddrs().is_empty()
            && ca.is_none();
        let bare = var("PGSSLMODE").map_or(local, |mode| mode == "disable");
        config.ssl_mode(if bare {
            SslMode::Disable
        } else {
            SslMode::Require
        });
    }
    let tls = TlsFiles {
        ca,
        ..TlsFiles::default()
    }
    .load()?
    .client()?;
    let connected = config
        .connect_timeout(CONNECT_TIME)
        .connect(MakeRustlsConnect::new((*tls).clone()));
    connected.map_err(told(
        "cannot connect (check the URL and the password; $PGSSLROOTCERT names a private root)",
    ))
}

/// What the URL leaves out, from libpq's variables.
fn fill_from_environment(config: &mut Config) -> Result<()> {
    let unless = |given: bool, name: &str| var(name).ok().filter(|_| !given);
    if let Some(host) = unless(!config.get_hosts().is_empty(), "PGHOST") {
        config.host(&host);
    }
    if let Some(port) = unless(!config.get_ports().is_empty(), "PGPORT") {
        config.port(port.parse().context("$PGPORT is no port")?);
    }
    if let Some(user) = unless(config.get_user().is_some(), "PGUSER") {
        config.user(&user);
    }
    if let Some(password) = unless(config.get_password().is_some(), "PGPASSWORD") {
        config.password(password);
    }
    if let Some(database) = unless(config.get_dbname().is_some(), "PGDATABASE") {
        config.dbname(&database);
    }
    Ok(())
}

/// The client's errors name only their kind, and keep the reason in their source.
fn told(doing: &str) -> impl Fn(postgres::Error) -> Error {
    move |error| match std::error::Error::source(&error) {
        Some(reason) => Error::local(format!("{doing}: {reason}")),
        None => Error::local(format!("{doing}: {error}")),
    }
}
