//! A query to PostgreSQL, in a read-only transaction. It means what it means in psql: the
//! session keeps its own time zone, and the credentials come from the environment alone.

use std::env::var;
use std::time::Duration;

use postgres::types::{Kind as TypeKind, Type};
use postgres::{Client, Config};

use super::files::Capped;
use super::postgres_tls::TlsSettings;
use super::records::too_long;
use crate::base::error::{Context, Error, Result};
use crate::base::schema::Kind;
use crate::node::sources::limits::MAX_LINE_BYTES;
use crate::node::sources::sheet::Sheet;

const CONNECT_TIME: Duration = Duration::from_secs(10);
/// These change how values are written, and not what a query means.
const SPELLING: &str =
    "BEGIN READ ONLY; SET LOCAL datestyle = 'ISO'; SET LOCAL extra_float_digits = 3";

pub fn read(sql: &str, url_env: Option<&str>, sheet: &mut Sheet) -> Result<()> {
    let mut client = connect(url_env)?;
    let sql = sql.trim().trim_end_matches(';');
    client
        .batch_execute(SPELLING)
        .map_err(told("cannot start a transaction"))?;
    for (variable, setting) in [("PGTZ", "timezone"), ("PGDATESTYLE", "datestyle")] {
        if let Ok(value) = var(variable) {
            let set = "SELECT set_config($1, $2, true), set_config('datestyle', 'ISO', true)";
            client
                .execute(set, &[&setting, &value])
                .map_err(told(&format!("cannot use ${variable}")))?;
        }
    }
    let statement = client.prepare(sql).map_err(told("the `query` failed"))?;
    let mut kinds = Vec::new();
    for column in statement.columns() {
        kinds.push(kind(column.type_()));
        sheet.add_column(column.name(), kind(column.type_()))?;
    }
    // The first column keeps a row of one null from being a blank line.
    let copy = format!("COPY (SELECT 0, * FROM ({sql}\n) AS liop) TO STDOUT (FORMAT csv)");
    let rows = client.copy_out(&copy).map_err(told("the `query` failed"))?;
    let mut rows = csv::ReaderBuilder::new()
        .has_headers(false)
        .from_reader(Capped::new(rows, MAX_LINE_BYTES, too_long));
    let mut row = csv::StringRecord::new();
    while rows
        .read_record(&mut row)
        .context("the `query` broke off")?
    {
        for (at, (cell, kind)) in row.iter().skip(1).zip(&kinds).enumerate() {
            match (kind, cell) {
                (Some(Kind::Boolean), "t") => sheet.text(at, "true"),
                (Some(Kind::Boolean), "f") => sheet.text(at, "false"),
                (Some(Kind::Number), _) => sheet.digits(at, cell),
                _ => sheet.text(at, cell),
            }
        }
        sheet.end_rows(1)?;
        rows.get_mut().allowance = MAX_LINE_BYTES;
    }
    Ok(())
}

fn kind(declared: &Type) -> Option<Kind> {
    if let TypeKind::Domain(base) = declared.kind() {
        return kind(base);
    }
    Some(match *declared {
        Type::BOOL => Kind::Boolean,
        Type::INT2 | Type::INT4 | Type::INT8 => Kind::Number,
        Type::FLOAT4 | Type::FLOAT8 | Type::NUMERIC => Kind::Number,
        Type::DATE | Type::TIMESTAMP | Type::TIMESTAMPTZ => Kind::Date,
        // It is spelled by the server's locale.
        Type::MONEY => return None,
        _ => Kind::Text,
    })
}

fn connect(url_env: Option<&str>) -> Result<Client> {
    let name = url_env.unwrap_or("DATABASE_URL");
    let url = match var(name) {
        Ok(url) => url,
        Err(_) if url_env.is_none() && var("PGHOST").is_ok() => String::new(),
        Err(_) => {
            return Err(Error::local(format!(
                "set ${name} to the server's URL, such as postgres://user@host/database"
            )));
        }
    };
    let (tls, url) = TlsSettings::take_from(&url);
    let mut config: Config = url.parse().map_err(told(&format!("cannot read ${name}")))?;
    fill_from_environment(&mut config)?;
    let connector = tls.apply(&mut config)?;
    config
        .connect_timeout(CONNECT_TIME)
        .connect(connector)
        .map_err(told(
            "cannot connect (check the URL and the password; $PGSSLROOTCERT names a private root)",
        ))
}

/// What the URL leaves out, from libpq's variables.
fn fill_from_environment(config: &mut Config) -> Result<()> {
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
    if let Some(options) = unless(config.get_options().is_some(), "PGOPTIONS") {
        config.options(&options);
    }
    Ok(())
}

fn unless(is_given: bool, variable: &str) -> Option<String> {
    var(variable).ok().filter(|_| !is_given)
}

/// The client's errors name only their kind, and keep the reason in their source.
fn told(doing: &str) -> impl Fn(postgres::Error) -> Error {
    move |error| match std::error::Error::source(&error) {
        Some(reason) => Error::local(format!("{doing}: {reason}")),
        None => Error::local(format!("{doing}: {error}")),
    }
}
