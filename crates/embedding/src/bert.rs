//! BERT's encoder, with mean pooling.
//!
//! A multilingual vocabulary is four fifths of the model, and a sentence needs a few rows of it, so that table stays
//! on disk. Texts of any lengths share each matrix product, with no padding.

use std::{fs::File, os::unix::fs::FileExt, path::Path};

use anyhow::{Context, ensure};
use candle_core::{DType, Device, Module, Tensor};
use candle_nn::{LayerNorm, Linear, ops::softmax_last_dim};
use safetensors::tensor::{Metadata, TensorInfo};
use serde::Deserialize;

use crate::download::{CONFIG, WEIGHTS};

pub struct Bert {
    weights: Weights,
    words: TensorInfo,
    /// Each position's vector, with that of the first segment added.
    positions: Tensor,
    norm: LayerNorm,
    layers: Vec<Layer>,
    heads: usize,
}

#[derive(Deserialize)]
struct Config {
    model_type: String,
    hidden_act: String,
    num_hidden_layers: usize,
    num_attention_heads: usize,
    layer_norm_eps: f64,
}

struct Layer {
    query_key_value: [Linear; 3],
    attended: (Linear, LayerNorm),
    widen: Linear,
    narrow: (Linear, LayerNorm),
}

impl Bert {
    pub fn load(folder: &Path) -> anyhow::Result<Self> {
        let config = std::fs::read(folder.join(CONFIG)).context(CONFIG)?;
        let config: Config = serde_json::from_slice(&config).context("config.json is not that of a BERT model")?;
        ensure!(
            config.model_type == "bert" && config.hidden_act == "gelu",
            "it is of type `{}`, and only `bert` runs here; serve it behind REACH_EMBEDDING_URL",
            config.model_type
        );
        let weights = Weights::open(&folder.join(WEIGHTS)).context(WEIGHTS)?;
        let pair = |name: &str| {
            anyhow::Ok((weights.tensor(&format!("{name}.weight"))?, weights.tensor(&format!("{name}.bias"))?))
        };
        let norm = |name: &str| pair(name).map(|(weight, bias)| LayerNorm::new(weight, bias, config.layer_norm_eps));
        // Stored column by column, a weight is read in order by the product of a few rows with it.
        let linear = |name: &str| {
            pair(name).and_then(|(weight, bias)| Ok(Linear::new(weight.t()?.contiguous()?.t()?, Some(bias))))
        };
        let layer = |index| {
            let linear = |name: &str| linear(&format!("encoder.layer.{index}.{name}"));
            let output = |name: &str| {
                anyhow::Ok((
                    linear(&format!("{name}.dense"))?,
                    norm(&format!("encoder.layer.{index}.{name}.LayerNorm"))?,
                ))
            };
            Ok(Layer {
                query_key_value: [
                    linear("attention.self.query")?,
                    linear("attention.self.key")?,
                    linear("attention.self.value")?,
                ],
                attended: output("attention.output")?,
                widen: linear("intermediate.dense")?,
                narrow: output("output")?,
            })
        };
        let segment = weights.tensor("embeddings.token_type_embeddings.weight")?.narrow(0, 0, 1)?;
        Ok(Self {
            words: weights.info("embeddings.word_embeddings.weight")?.clone(),
            positions: weights.tensor("embeddings.position_embeddings.weight")?.broadcast_add(&segment)?,
            norm: norm("embeddings.LayerNorm")?,
            layers: (0..config.num_hidden_layers).map(layer).collect::<anyhow::Result<_>>()?,
            heads: config.num_attention_heads,
            weights,
        })
    }

    /// For each text, given as token ids, the mean of its tokens' final vectors.
    pub fn mean_vectors(&self, texts: &[Vec<u32>]) -> anyhow::Result<Vec<Vec<f32>>> {
        let (mut spans, mut inputs, mut start) = (Vec::new(), Vec::new(), 0);
        for ids in texts {
            let rows = ids
                .iter()
                .map(|id| self.weights.rows(&self.words, *id as usize, 1))
                .collect::<anyhow::Result<Vec<_>>>()?;
            inputs.push((Tensor::cat(&rows, 0)? + self.positions.narrow(0, 0, ids.len())?)?);
            spans.push((start, ids.len()));
            start += ids.len();
        }
        let input = self.norm.forward(&Tensor::cat(&inputs, 0)?)?;
        let output = self.layers.iter().try_fold(input, |hidden, layer| layer.forward(&hidden, &spans, self.heads))?;
        spans.iter().map(|(start, length)| Ok(output.narrow(0, *start, *length)?.mean(0)?.to_vec1()?)).collect()
    }
}

impl Layer {
    /// `spans` are the start and length of each text among the rows of `hidden`.
    fn forward(&self, hidden: &Tensor, spans: &[(usize, usize)], heads: usize) -> candle_core::Result<Tensor> {
        let [query, key, value] = self.query_key_value.each_ref().map(|linear| linear.forward(hidden));
        let (width, key, value) = (hidden.dim(1)? / heads, key?, value?);
        let query = (query? / (width as f64).sqrt())?;
        let attend = |&(start, length): &(usize, usize)| {
            let by_head = |all: &Tensor| {
                all.narrow(0, start, length)?.reshape((length, heads, width))?.transpose(0, 1)?.contiguous()
            };
            let attention = softmax_last_dim(&by_head(&query)?.matmul(&by_head(&key)?.t()?)?)?;
            attention.matmul(&by_head(&value)?)?.transpose(0, 1)?.reshape((length, heads * width))
        };
        let residual = |(linear, norm): &(Linear, LayerNorm), new: &Tensor, old: &Tensor| {
            norm.forward(&(linear.forward(new)? + old)?)
        };
        let attended = Tensor::cat(&spans.iter().map(attend).collect::<candle_core::Result<Vec<_>>>()?, 0)?;
        let hidden = residual(&self.attended, &attended, hidden)?;
        residual(&self.narrow, &self.widen.forward(&hidden)?.gelu_erf()?, &hidden)
    }
}

/// A safetensors file, read in parts.
struct Weights {
    file: File,
    table: Metadata,
    data_start: u64,
}

impl Weights {
    fn open(path: &Path) -> anyhow::Result<Self> {
        let (file, mut length) = (File::open(path)?, [0; 8]);
        file.read_exact_at(&mut length, 0)?;
        let (length, size) = (u64::from_le_bytes(length), file.metadata()?.len());
        ensure!(length < size.min(100 << 20), "it is not a safetensors file");
        let mut table = vec![0; length as usize];
        file.read_exact_at(&mut table, 8)?;
        let table: Metadata = serde_json::from_slice(&table)?;
        ensure!(size == 8 + length + table.data_len() as u64, "it is cut short; delete it, or put a whole one there");
        Ok(Self { file, table, data_start: 8 + length })
    }

    fn info(&self, name: &str) -> anyhow::Result<&TensorInfo> {
        self.table
            .info(name)
            .or_else(|| self.table.info(&format!("bert.{name}")))
            .with_context(|| format!("it has no `{name}`"))
    }

    fn tensor(&self, name: &str) -> anyhow::Result<Tensor> {
        let info = self.info(name)?;
        self.rows(info, 0, info.shape.first().copied().unwrap_or(0))
    }

    fn rows(&self, info: &TensorInfo, first: usize, count: usize) -> anyhow::Result<Tensor> {
        let (rows, rest) = info
            .shape
            .split_first()
            .filter(|(rows, _)| (1..=**rows).contains(&(first + count)))
            .context("the tokenizer and the weights do not match")?;
        let row_bytes = (info.data_offsets.1 - info.data_offsets.0) / rows;
        let mut bytes = vec![0; count * row_bytes];
        self.file.read_exact_at(&mut bytes, self.data_start + (info.data_offsets.0 + first * row_bytes) as u64)?;
        Ok(Tensor::from_raw_buffer(&bytes, info.dtype.try_into()?, &[&[count], rest].concat(), &Device::Cpu)?
            .to_dtype(DType::F32)?)
    }
}
