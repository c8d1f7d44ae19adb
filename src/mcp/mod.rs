//! The MCP bridge: an [`Agent`] for language models, over stdio or HTTP.

mod catalog;
mod directives;
mod http;
mod memory;
mod tools;

use std::path::Path;
use std::sync::Arc;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, GetPromptRequestParams,
    GetPromptResponse, GetPromptResult, ListPromptsResult, ListResourcesResult, ListToolsResult,
    PaginatedRequestParams, ReadResourceRequestParams, ReadResourceResponse, ReadResourceResult,
    ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

pub use http::{Http, HttpSettings};

use crate::agent::{Agent, Site};
use crate::base::error::{Context, Result};
use memory::{Receipts, Recent};

/// The sites that a model is told of. Past this it must name a dataset.
const MAX_SITES: usize = 200;

type Paging = Option<PaginatedRequestParams>;
type Request = RequestContext<RoleServer>;

#[derive(Clone)]
pub struct Bridge {
    agent: Arc<Agent>,
    receipts: Receipts,
    recent: Arc<Recent>,
    names: Arc<catalog::Names>,
}

impl Bridge {
    pub fn new(agent: Agent, home: &Path) -> Result<Self> {
        Ok(Self {
            agent: Arc::new(agent),
            receipts: Receipts::open(home)?,
            recent: Arc::default(),
            names: Arc::default(),
        })
    }

    /// Serves one client, until it closes stdin.
    pub async fn serve_stdio(self) -> Result<()> {
        let running = self
            .serve(rmcp::transport::stdio())
            .await
            .context("the MCP client did not start a session")?;
        running
            .waiting()
            .await
            .map(drop)
            .context("the MCP session broke off")
    }

    /// The sites in reach, without those that the user has reason to doubt.
    async fn sites(&self) -> Result<Vec<Site>> {
        let mut sites = self.agent.without_newcomers(self.agent.discover().await?)?;
        sites.truncate(MAX_SITES);
        Ok(sites)
    }
}

impl ServerHandler for Bridge {
    fn get_info(&self) -> ServerConfig {
        let mut info = ServerConfig::default();
        info.capabilities = rmcp::model::ServerCapabilities::builder()
            .enable_tools()
            .enable_resources()
            .enable_prompts()
            .build();
        info.server_info = rmcp::model::Implementation::new("liop", env!("CARGO_PKG_VERSION"));
        info.instructions = Some(directives::INSTRUCTIONS.into());
        info
    }

    async fn list_tools(&self, _: Paging, _: Request) -> Result<ListToolsResult, ErrorData> {
        // The bridge's own tools can say what is wrong with the mesh, so they are listed whatever it is.
        let sites = self.sites().await.unwrap_or_default();
        let named = self
            .names
            .assign(&sites)
            .into_iter()
            .map(|tool| tool.definition());
        model(json!({ "tools": catalog::built_in().into_iter().chain(named).collect::<Vec<_>>() }))
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        _: Request,
    ) -> Result<CallToolResponse, ErrorData> {
        let outcome = self
            .call(&call.name, call.arguments.unwrap_or_default())
            .await;
        match outcome.ok_or_else(|| {
            ErrorData::invalid_params(
                format!("unknown tool {:?}; list the tools again", call.name),
                None,
            )
        })? {
            Ok(result) => Ok(CallToolResult::structured(result).into()),
            Err(error) => Ok(CallToolResult::structured_error(
                json!({ "error": tools::in_own_terms(&error) }),
            )
            .into()),
        }
    }

    async fn list_resources(
        &self,
        _: Paging,
        _: Request,
    ) -> Result<ListResourcesResult, ErrorData> {
        let each = |(uri, name, kind, description)| json!({ "uri": uri, "name": name, "mimeType": kind, "description": description });
        model(json!({ "resources": directives::RESOURCES.map(each) }))
    }

    async fn read_resource(
        &self,
        read: ReadResourceRequestParams,
        _: Request,
    ) -> Result<ReadResourceResponse, ErrorData> {
        let known = directives::RESOURCES
            .iter()
            .find(|(uri, ..)| *uri == read.uri);
        let (uri, name, kind, _) = known.ok_or_else(|| {
            ErrorData::resource_not_found("no such resource", Some(json!({ "uri": read.uri })))
        })?;
        let text = match *name {
            "schema" => directives::schema(&self.sites().await.map_err(internal)?).to_string(),
            "guidelines" => directives::guidelines(&self.sites().await.map_err(internal)?),
            _ => directives::ENVELOPE.into(),
        };
        model::<ReadResourceResult>(
            json!({ "contents": [{ "uri": uri, "mimeType": kind, "text": text }] }),
        )
        .map(Into::into)
    }

    async fn list_prompts(&self, _: Paging, _: Request) -> Result<ListPromptsResult, ErrorData> {
        model(json!({ "prompts": [{
            "name": directives::PROMPT,
            "description": "Sets a model up to answer questions from tables that it cannot see",
            "arguments": [
                { "name": "provider", "description": "claude (the default), openai or gemini", "required": false },
                { "name": "dataset", "description": "Only this dataset's rules", "required": false },
            ],
        }] }))
    }

    async fn get_prompt(
        &self,
        prompt: GetPromptRequestParams,
        _: Request,
    ) -> Result<GetPromptResponse, ErrorData> {
        if prompt.name != directives::PROMPT {
            return Err(ErrorData::invalid_params(
                format!("the one prompt is {}", directives::PROMPT),
                None,
            ));
        }
        let argument = |name| {
            prompt
                .arguments
                .as_ref()?
                .get(name)?
                .as_str()
                .filter(|value| !value.is_empty())
        };
        let sites = match argument("dataset") {
            Some(dataset) => self
                .agent
                .find(dataset)
                .await
                .map(|sites| sites.reached().to_vec()),
            None => self.sites().await,
        };
        let text = directives::prompt(
            argument("provider").unwrap_or("claude"),
            &sites.map_err(internal)?,
        );
        let text = text.ok_or_else(|| {
            ErrorData::invalid_params("`provider` is claude, openai or gemini", None)
        })?;
        model::<GetPromptResult>(
            json!({ "messages": [{ "role": "user", "content": { "type": "text", "text": text } }] }),
        )
        .map(Into::into)
    }
}

fn model<T: DeserializeOwned>(value: Value) -> Result<T, ErrorData> {
    serde_json::from_value(value).map_err(internal)
}

fn internal(error: impl std::fmt::Display) -> ErrorData {
    ErrorData::internal_error(error.to_string(), None)
}
