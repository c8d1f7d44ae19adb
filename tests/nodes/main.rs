//! The product as its users meet it: real processes, sockets and files.

mod audit;
mod budgets;
mod console;
mod disclosure;
mod egress;
mod formats;
mod harness;
mod jail;
mod javascript;
mod layout;
mod manual;
mod mcp;
mod mesh;
mod network;
mod notifier;
mod plans;
mod postgres;
mod private;
mod receipts;
mod recovery;
mod review;
mod steward;
mod tables;
mod tls;
mod tools;
mod webassembly;
