use std::io::{self, ErrorKind, Read};

use connector_core::format::{Chunker, Framing, StreamFormat};
use connector_core::options::FORMAT;
use connector_core::source::{Record, SourceProperties};
use connector_core::terminal::{Claim, StandardStream, claim};
use connector_core::{
    BoxSink, Chunk, ConnectorFactory, Direction, Environment, IoContext, OptionSpec, Reader,
    Result, Source, Start, Table, async_trait,
};
use tokio::runtime::Handle;
use tokio::sync::mpsc::{self, Receiver, Sender};

use crate::output::stdout_sink;

const INPUT: &str = "standard input";
/// What a pipe holds by default.
const SMALLEST_READ: usize = 64 << 10;
const BLOCKS_AHEAD: usize = 2;

/// The factory of the `stdio` connector, which reads standard input and writes standard output.
#[derive(Debug, Clone, Copy)]
pub struct StdioFactory;

connector_core::register_connector!(StdioFactory);

impl ConnectorFactory for StdioFactory {
    fn identifier(&self) -> &'static str {
        "stdio"
    }

    fn description(&self) -> &'static str {
        "Reads standard input, or writes standard output, in any record format."
    }

    fn direction(&self) -> Direction {
        Direction::Both
    }

    fn options(&self) -> Vec<OptionSpec> {
        vec![FORMAT.spec()]
    }

    fn create_source(&self, table: &Table, env: &Environment) -> Result<Box<dyn Source>> {
        let format = env.format(table, &FORMAT)?.stream(&table.schema, Framing::Document)?;
        Ok(Box::new(Stdin(format)))
    }

    fn create_sink(&self, table: &Table, env: &Environment) -> Result<BoxSink> {
        let encoder = env.format(table, &FORMAT)?.encoder(&table.schema)?;
        Ok(stdout_sink(encoder))
    }
}

struct Stdin(StreamFormat);

#[async_trait]
impl Source for Stdin {
    fn properties(&self) -> SourceProperties {
        SourceProperties { bounded: true, ..SourceProperties::default() }
    }

    fn redecode(&self, record: &Record, _: &str) -> Result<Chunk> {
        self.0.redecode(record)
    }

    async fn open(&self, _: Start) -> Result<Box<dyn Reader>> {
        StdinReader::start(self.0.chunker(INPUT))
    }
}

/// Reads on a thread of its own. Tokio's stdin would lose the bytes of a read that a stop
/// interrupts, and keep its runtime from shutting down until someone typed a line.
struct StdinReader {
    blocks: Receiver<io::Result<Vec<u8>>>,
    chunker: Chunker,
    /// Someone may be typing.
    _claim: Claim,
}

impl StdinReader {
    fn start(chunker: Chunker) -> Result<Box<dyn Reader>> {
        let ((sender, blocks), runtime) = (mpsc::channel(BLOCKS_AHEAD), Handle::current());
        let thread = std::thread::Builder::new().name("stdin".into());
        let spawned = thread.spawn(move || read_blocks(&sender, &runtime));
        spawned.context(|| format!("can't start reading {INPUT}"))?;
        Ok(Box::new(Self { blocks, chunker, _claim: claim(StandardStream::Input) }))
    }

    /// An empty block is the end of the input.
    fn feed(&mut self, block: io::Result<Vec<u8>>) -> Result<()> {
        match block.context(|| format!("can't read {INPUT}"))? {
            bytes if bytes.is_empty() => self.chunker.end(),
            bytes => self.chunker.buffer().extend_from_slice(&bytes),
        }
        Ok(())
    }
}

fn read_blocks(sender: &Sender<io::Result<Vec<u8>>>, runtime: &Handle) {
    let mut size = SMALLEST_READ;
    // Room comes first, so that whatever has been read is in the queue for a drain to find.
    while let Ok(room) = runtime.block_on(sender.reserve()) {
        let mut block = vec![0; size];
        match io::stdin().read(&mut block) {
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            end @ (Err(_) | Ok(0)) => return room.send(end.map(|_| Vec::new())),
            Ok(length) => {
                block.truncate(length);
                room.send(Ok(block));
                size = (2 * length).clamp(SMALLEST_READ, Chunk::TARGET_SIZE);
            }
        }
    }
}

#[async_trait]
impl Reader for StdinReader {
    async fn next(&mut self) -> Result<Option<Chunk>> {
        loop {
            let chunk = self.chunker.next_chunk()?;
            if chunk.is_some() || self.chunker.has_ended() {
                return Ok(chunk);
            }
            let block = self.blocks.recv().await;
            self.feed(block.unwrap_or_else(|| Err(ErrorKind::BrokenPipe.into())))?;
        }
    }

    async fn drain(&mut self) -> Result<Option<Chunk>> {
        self.blocks.close();
        while let Ok(block) = self.blocks.try_recv() {
            self.feed(block)?;
        }
        self.chunker.break_off("the job stopped");
        self.chunker.next_chunk()
    }
}
