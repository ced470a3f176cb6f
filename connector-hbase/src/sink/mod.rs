//! Sends rows in `putMultiple` calls, each only after the one before it was answered.

mod puts;

use std::time::Duration;

use connector_core::sink::{Commit, Encoded, Guarantee, SinkProperties, SinkStart};
use connector_core::{Batch, Result, Sink, State, Table, Writer, async_trait};
use tokio::time::{Instant, sleep_until};

use crate::gateway::{self, Gateway, MAX_ANSWER, Patience, Target};
use crate::options::{
    FAIL_ON_TIMEOUT, FLUSH_INTERVAL, FLUSH_ROWS, FLUSH_SIZE, MAX_ATTEMPTS, REQUEST_TIMEOUT,
};
use crate::thrift::{STOP, Write, malformed};
use puts::{Encoder, Puts};

const MAX_FLUSH_SIZE: u64 = 16 << 20;

#[derive(Clone, Copy)]
struct Settings {
    flush_rows: usize,
    flush_size: usize,
    flush_interval: Option<Duration>,
    patience: Patience,
}

pub struct HBaseSink {
    target: Target,
    encoder: Encoder,
    settings: Settings,
}

impl HBaseSink {
    pub fn new(table: &Table) -> Result<Self> {
        let options = &table.options;
        let or_endless = |limit: u64| if limit == 0 { u64::MAX } else { limit };
        let settings = Settings {
            flush_rows: or_endless(options.get(&FLUSH_ROWS)?.into()) as usize,
            flush_size: or_endless(options.get(&FLUSH_SIZE)?.0).min(MAX_FLUSH_SIZE) as usize,
            flush_interval: Some(options.get(&FLUSH_INTERVAL)?).filter(|it| !it.is_zero()),
            patience: Patience {
                timeout: options.get(&REQUEST_TIMEOUT)?,
                fail_on_timeout: options.get(&FAIL_ON_TIMEOUT)?,
                attempts: options.get(&MAX_ATTEMPTS)?,
            },
        };
        Ok(Self { target: Target::new(options)?, encoder: Encoder::new(table)?, settings })
    }
}

#[async_trait]
impl Sink for HBaseSink {
    type Payload = Puts;

    fn properties(&self) -> SinkProperties {
        SinkProperties { guarantee: Guarantee::AtLeastOnce, ..SinkProperties::default() }
    }

    fn encode(&self, batch: &Batch) -> Result<Encoded<Puts>> {
        self.encoder.encode(batch)
    }

    async fn open(&self, _: SinkStart) -> Result<Box<dyn Writer<Puts>>> {
        Ok(Box::new(PutWriter {
            gateway: Gateway::open(&self.target, &self.encoder.layout).await?,
            settings: self.settings,
            omits_nulls: self.encoder.omits_nulls,
            waiting: Puts::default(),
            due: None,
            request: Vec::new(),
            confirmed: 0,
        }))
    }
}

struct PutWriter {
    gateway: Gateway,
    settings: Settings,
    omits_nulls: bool,
    waiting: Puts,
    /// When the waiting rows must be sent.
    due: Option<Instant>,
    request: Vec<u8>,
    confirmed: u64,
}

impl PutWriter {
    async fn flush(&mut self) -> Result<()> {
        let request = &mut self.request;
        gateway::begin(request, "putMultiple");
        request.binary_field(1, self.gateway.target.table.as_bytes());
        request.list_field(2, 0);
        let start = request.len();
        let count = self.waiting.write_latest(self.omits_nulls, request)?;
        request.set_count(start, count);
        request.push(STOP);
        if count > 0 {
            let answer = self.gateway.call(request, self.settings.patience, MAX_ANSWER).await?;
            answer.ok_or_else(malformed)?;
        }
        self.confirmed += self.waiting.rows() as u64;
        self.waiting.clear();
        self.due = None;
        Ok(())
    }
}

#[async_trait]
impl Writer<Puts> for PutWriter {
    async fn write(&mut self, puts: Puts) -> Result<()> {
        let Settings { flush_rows, flush_size, flush_interval, .. } = self.settings;
        for put in puts.iter() {
            self.waiting.push(put);
            if self.waiting.rows() >= flush_rows || self.waiting.size() >= flush_size {
                self.flush().await?;
            }
        }
        match self.due {
            Some(due) if due <= Instant::now() => self.flush().await?,
            None if self.waiting.rows() > 0 => {
                self.due = flush_interval.and_then(|wait| Instant::now().checked_add(wait));
            }
            _ => {}
        }
        Ok(())
    }

    async fn prepare(&mut self, _: Commit) -> Result<State> {
        self.flush().await.map(|()| State::Null)
    }

    fn confirmed_rows(&mut self) -> Option<u64> {
        Some(self.confirmed)
    }

    async fn confirm(&mut self) -> Result<()> {
        self.flush().await
    }

    async fn needs_tending(&mut self) {
        match self.due {
            Some(due) => sleep_until(due).await,
            None => std::future::pending().await,
        }
    }

    async fn tend(&mut self) -> Result<()> {
        self.flush().await
    }
}
