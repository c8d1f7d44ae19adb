//! Answers MCP's requests: tools, resources and the prompt.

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

use super::bridge::Bridge;
use super::catalog::{self, Named};
use super::directives::{self, PROMPT, Resource};
use super::hints::in_own_terms;
use crate::base::error::{Context, Result};

type Paging = Option<PaginatedRequestParams>;
type Request = RequestContext<RoleServer>;

impl Bridge {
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
        // The bridge's own tools can say what is wrong with the mesh, so they are always listed.
        let sites = self.sites().await.unwrap_or_default();
        let mut tools = catalog::built_in();
        tools.extend(self.names.assign(&sites).iter().map(Named::definition));
        model(json!({ "tools": tools }))
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        _: Request,
    ) -> Result<CallToolResponse, ErrorData> {
        let arguments = call.arguments.unwrap_or_default();
        let result = match self.call(&call.name, arguments).await {
            Some(Ok(result)) => CallToolResult::structured(result),
            Some(Err(error)) => {
                CallToolResult::structured_error(json!({ "error": in_own_terms(&error) }))
            }
            None => {
                let message = format!("unknown tool {:?}; list the tools again", call.name);
                return Err(ErrorData::invalid_params(message, None));
            }
        };
        Ok(result.into())
    }

    async fn list_resources(
        &self,
        _: Paging,
        _: Request,
    ) -> Result<ListResourcesResult, ErrorData> {
        model(json!({ "resources": Resource::ALL.map(Resource::listing) }))
    }

    async fn read_resource(
        &self,
        read: ReadResourceRequestParams,
        _: Request,
    ) -> Result<ReadResourceResponse, ErrorData> {
        let mut resources = Resource::ALL.into_iter();
        let Some(resource) = resources.find(|resource| resource.uri() == read.uri) else {
            let asked = Some(json!({ "uri": read.uri }));
            return Err(ErrorData::resource_not_found("no such resource", asked));
        };
        let text = match resource {
            Resource::Schema => {
                directives::schema(&self.sites().await.map_err(internal)?).to_string()
            }
            Resource::Guidelines => directives::guidelines(&self.sites().await.map_err(internal)?),
            Resource::Envelope => directives::ENVELOPE.into(),
        };
        let content = json!({ "uri": read.uri, "mimeType": resource.media_type(), "text": text });
        model::<ReadResourceResult>(json!({ "contents": [content] })).map(Into::into)
    }

    async fn list_prompts(&self, _: Paging, _: Request) -> Result<ListPromptsResult, ErrorData> {
        model(json!({ "prompts": [{
            "name": PROMPT,
            "description": "Sets a model up to answer questions from tables that it cannot see",
            "arguments": [
                {
                    "name": "provider",
                    "description": "claude (the default), openai or gemini",
                    "required": false,
                },
                {
                    "name": "dataset",
                    "description": "Only this dataset's rules",
                    "required": false,
                },
            ],
        }] }))
    }

    async fn get_prompt(
        &self,
        prompt: GetPromptRequestParams,
        _: Request,
    ) -> Result<GetPromptResponse, ErrorData> {
        if prompt.name != PROMPT {
            let message = format!("the one prompt is {PROMPT}");
            return Err(ErrorData::invalid_params(message, None));
        }
        let sites = match argument(&prompt, "dataset") {
            Some(dataset) => {
                let found = self.agent.find(dataset).await.map_err(internal)?;
                found.reached().to_vec()
            }
            None => self.sites().await.map_err(internal)?,
        };
        let provider = argument(&prompt, "provider").unwrap_or("claude");
        let Some(text) = directives::prompt(provider, &sites) else {
            let message = "`provider` is claude, openai or gemini";
            return Err(ErrorData::invalid_params(message, None));
        };
        let message = json!({ "role": "user", "content": { "type": "text", "text": text } });
        model::<GetPromptResult>(json!({ "messages": [message] })).map(Into::into)
    }
}

/// Clients send an empty text for an argument that the user left blank.
fn argument<'a>(prompt: &'a GetPromptRequestParams, name: &str) -> Option<&'a str> {
    let value = prompt.arguments.as_ref()?.get(name)?.as_str()?;
    (!value.is_empty()).then_some(value)
}

/// One of rmcp's messages, from its JSON.
fn model<T: DeserializeOwned>(value: Value) -> Result<T, ErrorData> {
    serde_json::from_value(value).map_err(internal)
}

fn internal(error: impl std::fmt::Display) -> ErrorData {
    ErrorData::internal_error(error.to_string(), None)
}
