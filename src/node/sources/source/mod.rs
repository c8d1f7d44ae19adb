//! Where a table comes from. All readers fill one kind of sheet, and so give the same columns.

mod arrow;
mod batches;
mod csv;
mod excel;
mod files;
mod json;
mod layout;
mod origin;
mod parquet;
mod postgres;
mod postgres_tls;
mod records;
mod sas;
mod since_1960;
mod stata;
mod workbook;

pub use origin::Source;

#[cfg(test)]
mod tests;
