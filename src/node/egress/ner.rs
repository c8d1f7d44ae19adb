//! Stage 4 of the PII shield: a BERT model that finds people, places and organisations.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use candle_core::{DType, Device, Module, Tensor};
use candle_nn::{Linear, VarBuilder};
use candle_transformers::models::bert::{BertModel, Config};
use serde::Deserialize;
use tokenizers::Tokenizer;
use tokenizers::models::wordpiece::WordPiece;
use tokenizers::normalizers::BertNormalizer;
use tokenizers::pre_tokenizers::bert::BertPreTokenizer;

use crate::base::error::{Context, Error, Result};

/// The most distinct strings, and the most tokens, that one answer may put through the model.
const MAX_TEXTS: usize = 512;
const MAX_TOKENS: usize = 8192;
const WINDOW: usize = 256;
const OVERLAP: usize = 16;
/// A token counts as part of a name when the model gives that more than this probability.
const CONFIDENCE: f32 = 0.8;

pub struct Recognizer {
    tokenizer: Tokenizer,
    /// The ids that open and close a sequence.
    ends: [u32; 2],
    bert: BertModel,
    classifier: Linear,
    /// For each label, the kind of entity that it marks, if it is one that we block.
    kinds: Vec<Option<&'static str>>,
}

#[derive(Deserialize)]
struct Head {
    hidden_size: usize,
    id2label: BTreeMap<usize, String>,
}

#[derive(Deserialize)]
struct Casing {
    do_lower_case: bool,
}

impl Recognizer {
    /// Loads a BERT token classifier from a folder, or else by name from Hugging Face.
    pub fn load(model: &str) -> Result<Self> {
        tracing::info!("loading the named-entity model {model}");
        Self::read(model)
            .map_err(|error| error.about(format_args!("cannot load the `ner_model` {model}")))
    }

    fn read(model: &str) -> Result<Self> {
        let settings = read_file(model, "config.json")?;
        let config: Config = serde_json::from_slice(&settings).context("config.json")?;
        let head: Head = serde_json::from_slice(&settings).context("config.json")?;
        let casing: Casing = serde_json::from_slice(&read_file(model, "tokenizer_config.json")?)
            .context("tokenizer_config.json")?;
        let pieces = WordPiece::from_file(&locate(model, "vocab.txt")?.to_string_lossy())
            .build()
            .context("vocab.txt")?;
        let mut tokenizer = Tokenizer::new(pieces);
        tokenizer
            .with_normalizer(Some(BertNormalizer::new(
                true,
                true,
                None,
                casing.do_lower_case,
            )))
            .context("the tokenizer")?;
        tokenizer.with_pre_tokenizer(Some(BertPreTokenizer));
        let ends = [id_of("[CLS]", &tokenizer)?, id_of("[SEP]", &tokenizer)?];
        let weights = VarBuilder::from_buffered_safetensors(
            read_file(model, "model.safetensors")?,
            DType::F32,
            &Device::Cpu,
        )
        .context("model.safetensors")?;
        let kinds: Vec<_> = head.id2label.values().map(|it| kind_of(it)).collect();
        if kinds.iter().all(Option::is_none) {
            return Err(Error::local(
                "it has no PER, LOC or ORG label; choose a named-entity model",
            ));
        }
        Ok(Self {
            bert: BertModel::load(weights.pp("bert"), &config).context("model.safetensors")?,
            classifier: candle_nn::linear(head.hidden_size, kinds.len(), weights.pp("classifier"))
                .context("model.safetensors")?,
            tokenizer,
            ends,
            kinds,
        })
    }

    /// The kind of the first entity that any of `texts` names.
    pub fn find(&self, texts: &[String]) -> Result<Option<String>> {
        let worded = texts
            .iter()
            .filter(|text| text.chars().filter(|c| c.is_alphabetic()).count() > 1);
        let encoded = worded.map(|text| {
            self.tokenizer
                .encode(text.as_str(), false)
                .context("cannot split a string")
        });
        let encoded: Vec<_> = encoded.collect::<Result<_>>()?;
        if encoded.len() > MAX_TEXTS
            || encoded.iter().map(|text| text.len()).sum::<usize>() > MAX_TOKENS
        {
            return Err(Error::local(format!(
                "it reads at most {MAX_TEXTS} distinct strings and {MAX_TOKENS} tokens"
            )));
        }
        for ids in encoded.iter().map(|text| text.get_ids()) {
            for start in (0..ids.len()).step_by(WINDOW - OVERLAP) {
                if let Some(kind) = self
                    .entity(&ids[start..ids.len().min(start + WINDOW)])
                    .context("the model failed")?
                {
                    return Ok(Some(kind.into()));
                }
            }
        }
        Ok(None)
    }

    fn entity(&self, ids: &[u32]) -> candle_core::Result<Option<&'static str>> {
        let input = Tensor::new(
            [&self.ends[..1], ids, &self.ends[1..]].concat(),
            &Device::Cpu,
        )?
        .unsqueeze(0)?;
        let hidden = self.bert.forward(&input, &input.zeros_like()?, None)?;
        let chances = candle_nn::ops::softmax_last_dim(&self.classifier.forward(&hidden)?)?
            .squeeze(0)?
            .to_vec2::<f32>()?;
        Ok(chances[1..=ids.len()].iter().find_map(|token| {
            let named = self.kinds.iter().zip(token);
            let named = named.filter_map(|(kind, chance)| Some(((*kind)?, *chance)));
            let likeliest = named.clone().max_by(|a, b| a.1.total_cmp(&b.1))?;
            (named.map(|(_, chance)| chance).sum::<f32>() > CONFIDENCE).then_some(likeliest.0)
        }))
    }
}

fn id_of(token: &str, tokenizer: &Tokenizer) -> Result<u32> {
    tokenizer
        .token_to_id(token)
        .ok_or_else(|| Error::local(format!("vocab.txt lacks {token}")))
}

fn kind_of(label: &str) -> Option<&'static str> {
    let mut kinds = ["PER", "LOC", "ORG"].into_iter();
    kinds.find(|kind| label.contains(kind))
}

fn read_file(model: &str, file: &str) -> Result<Vec<u8>> {
    std::fs::read(locate(model, file)?).context(file)
}

fn locate(model: &str, file: &str) -> Result<PathBuf> {
    if Path::new(model).is_dir() {
        return Ok(Path::new(model).join(file));
    }
    let cache = dirs::cache_dir()
        .ok_or_else(|| Error::local("it is no folder, and this user has no cache folder"))?;
    let folder = cache.join("liop/models").join(model.replace('/', "--"));
    if !folder.join(file).exists() {
        tracing::info!("downloading {file} into {}", folder.display());
        let hub = std::env::var("HF_ENDPOINT").unwrap_or_else(|_| "https://huggingface.co".into());
        let fetched = download(&format!("{hub}/{model}/resolve/main/{file}"), &folder, file);
        fetched.context(format_args!(
            "it is no folder, and {file} cannot be downloaded"
        ))?;
    }
    Ok(folder.join(file))
}

/// The file appears whole or not at all.
fn download(url: &str, folder: &Path, file: &str) -> std::io::Result<()> {
    let client = ureq::builder()
        .timeout_read(std::time::Duration::from_secs(300))
        .build();
    let response = client.get(url).call().map_err(std::io::Error::other)?;
    std::fs::create_dir_all(folder)?;
    let mut staged = tempfile::NamedTempFile::new_in(folder)?;
    std::io::copy(&mut response.into_reader(), &mut staged)?;
    staged.as_file().sync_all()?;
    staged.persist(folder.join(file))?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Prints the figures that the manual gives; run with `--nocapture` to see them.
    #[test]
    fn the_model_finds_most_names_and_spares_most_medical_terms() {
        let cases: BTreeMap<String, Vec<String>> =
            serde_json::from_str(include_str!("../../../tests/cases/entities.json"))
                .expect("cases");
        let model = Recognizer::load("dslim/bert-base-NER").expect("the model");
        let mut share = BTreeMap::new();
        for (kind, texts) in &cases {
            let start = std::time::Instant::now();
            let (hit, passed): (Vec<_>, Vec<_>) = texts.iter().partition(|text| {
                model
                    .find(std::slice::from_ref(text))
                    .expect("runs")
                    .is_some()
            });
            println!(
                "{kind}: {} of {} blocked, {:?} a string\n  blocked {hit:?}\n  passed {passed:?}",
                hit.len(),
                texts.len(),
                start.elapsed() / texts.len() as u32
            );
            share.insert(kind.as_str(), hit.len() as f64 / texts.len() as f64);
        }
        assert!(share["people"] > 0.85 && share["places"] > 0.85 && share["organisations"] > 0.85);
        assert!(share["keys and labels"] < 0.15 && share["diseases"] < 0.4 && share["drugs"] < 0.6);
    }
}
